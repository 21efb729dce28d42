"""The migration from release 0.2, plain data to plain data.

That release stored the trees and the intervals as extra fields of the linear model. Now each stage
is stored under its name.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from ocostream.checkpoint import format2_join
from ocostream.checkpoint.codec import TAG, State
from ocostream.checkpoint.lazy import Lazy

_RULES = 2
_MOST_MIXED_EXPERTS = 256
_ROWS_READ_IN_FULL = 16_384


def upgraded_estimator(state: State) -> State:
    if state[TAG] != "estimator/1":
        return state
    settings = state["settings"]
    if isinstance(binary := settings.get("model"), dict):
        settings = settings | {"model": upgraded_estimator(binary)}
    if schema := state.get("schema"):
        state = state | {"schema": schema | {"columns": _columns(schema["columns"])}}
    return state | {TAG: "estimator/2", "settings": settings, "model": _stages(state["model"])}


def upgraded_task(parts: Mapping[str, State]) -> Mapping[str, State]:
    if (job := parts["job"])[TAG] != "job/1":
        return parts

    def upgraded(name: str) -> State:
        if name == "served":
            return _served(parts.get("meter/blocks", parts["meter"]))
        part = parts[name]
        if name.startswith("meter") and job["model"]["kind"] == "multiclass":
            part = _scored_as_then(part)
        match name.partition("/")[0]:
            case "job":
                return part | {TAG: "job/2", "columns": _columns(part["columns"])}
            case "progress":
                return part | {
                    "rules": _RULES,
                    "scored": part["examples"],
                    "warm_up": 0,
                    "models": {"unlearnt_examples": 0, **part["models"]},
                }
            case "prototype":
                return upgraded_estimator(part)
            case "models":
                return part | {"model": _stages(part["model"])}
            case "dormant":
                return _stages(part)
            case "meter" if "past" in part:
                part = part | {"past": {k: v for k, v in part["past"].items() if k != "health"}}
                return part if parts["meter"]["objective"]["loss"] == "squared" else _with_mix(part)
        return part

    kept = (name for name in (*parts, "served") if not name.startswith(("events.", "labels.")))
    join = format2_join.upgraded(parts, job) if "join" in parts else {}
    return Lazy({name: functools.partial(upgraded, name) for name in kept} | join)


def _columns(settings: State) -> State:
    """A prediction now has a field `examples`, so a column of that name cannot be kept."""
    if "examples" not in settings.get("keep", ()):
        return settings
    kept = [name for name in settings["keep"] if name != "examples"]
    return settings | {"keep": kept, "ignore": [*settings["ignore"], "examples"]}


def upgraded_manifest(manifest: State) -> State:
    """A job had a shard for each partition of its events. Release 0.1 spelt no topic id "None"."""
    if "rules" in manifest:
        return manifest
    sources = {
        n: (size, "" if id == "None" else id) for n, (size, id) in manifest["sources"].items()
    }
    shards = manifest.get("shards") or next(iter(sources.values()))[0]
    return manifest | {"rules": _RULES, "sources": sources, "shards": shards}


def _stages(model: State) -> State:
    later: State = {name: model[name] for name in ("trees", "intervals") if name in model}
    base = "classes" if "members" in model else model["arrays"][TAG].split("/")[0].split(".")[1]
    return {TAG: "stages/1", base: {n: model[n] for n in model if n not in later}, **later}


def _served(blocks: State) -> State:
    """Carry over the usual level of each number that was centred, which a sparse one was not."""
    health, columns = blocks["past"]["health"], blocks["past"]["hindsight"]["columns"]
    kept = np.flatnonzero(columns["centres"][: max(health["usual"].shape[1] - 1, 0)])
    count, mean, squares, changes = health["usual"][:, kept + 1]
    gains, rows = columns["gains"][kept], min(health["rows"], _ROWS_READ_IN_FULL)
    deviation = np.sqrt(squares / np.maximum(count, 1.0)) / gains
    arrays = {
        "count": np.minimum(count, rows),
        "centre": columns["centres"][kept] + mean / gains,
        "variance": deviation**2,
        "distance": deviation,
        "unit": deviation * (changes > 20),
        "usual_changes": changes,
        "changes": changes * rows / np.maximum(count, 1.0),
        **dict.fromkeys(("seen_at", "changed_at"), np.full(len(kept), rows)),
    }
    fields = {"rows": rows, "keys": columns["keys"][kept], "names": [""] * len(kept)}
    health = {TAG: "health/1", **fields, "arrays": arrays}
    return {"health": health, "answers": {TAG: "answers/1"}, "classes": []}


def _with_mix(blocks: State) -> State:
    """Release 0.1 kept only each expert's total loss, which bounds that of a mix."""
    hindsight = blocks["past"]["hindsight"]
    best = hindsight["comparator"]
    extra, mixed = best.get("extra", ()), best.get("mix", {}).get("tangents", ())
    if not len(mixed) < len(extra) <= _MOST_MIXED_EXPERTS:
        return blocks
    sums = {"tangents": extra, "remainders": 0.0 * extra, "offsets": np.zeros((0, len(extra)))}
    best = best | {"mix": {TAG: "meter.best_mix/1", **sums, "lacks_rows": True}}
    return blocks | {"past": blocks["past"] | {"hindsight": hindsight | {"comparator": best}}}


def _scored_as_then(meter: State) -> State:
    """Baselines now pay for a row whose loss is exactly a blind guess's. Stored figures stay."""

    def nudged(block: State) -> State:
        return block | {"losses": np.nextafter(block["losses"], np.inf)}

    recent = {"recent": list(map(nudged, meter["recent"]))} if "recent" in meter else {}
    return meter | recent | ({"pending": nudged(meter["pending"])} if "pending" in meter else {})
