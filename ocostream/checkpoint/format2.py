"""The migration from release 0.2, plain data to plain data.

That release stored the trees and the intervals as extra fields of the linear model, and all that a
waiting event was served as one row of a matrix. Now both go by the names of their stages.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocostream.checkpoint.codec import TAG, State
from ocostream.checkpoint.lazy import Lazy

_RULES = 2
_MEMO = 32  # floats, each of which holds two singles
_MOST_MIXED_EXPERTS = 256


def upgraded_estimator(state: State) -> State:
    if state[TAG] != "estimator/1":
        return state
    settings = state["settings"]
    if isinstance(binary := settings.get("model"), dict):
        settings = settings | {"model": upgraded_estimator(binary)}
    return state | {TAG: "estimator/2", "settings": settings, "model": _stages(state["model"])}


def upgraded_task(parts: Mapping[str, State]) -> Mapping[str, State]:
    if (job := parts["job"])[TAG] != "job/1":
        return parts

    def upgraded(name: str) -> State:
        part = parts[name]
        match name.partition("/")[0]:
            case "job":
                return part | {TAG: "job/2"}
            case "progress":
                return part | {
                    "rules": _RULES,
                    "models": {"unlearnt_examples": 0, **part["models"]},
                }
            case "prototype":
                return upgraded_estimator(part)
            case "models":
                return part | {"model": _stages(part["model"])}
            case "dormant":
                return _stages(part)
            case "events.rows":
                return part | {"served": _columns(part["served"], job["model"])}
            case "events.ids" | "labels.ids":  # release 0.1 could store one entry from the future
                arrivals = np.minimum(part["arrival"], elapsed())
                return part | {"arrival": np.minimum.accumulate(arrivals[::-1])[::-1]}
            case "meter" if "past" in part and parts["meter"]["objective"]["loss"] != "squared":
                return _with_mix(part)
        return part

    elapsed = functools.cache(lambda: parts["join"]["clock"]["elapsed"])
    return Lazy({name: functools.partial(upgraded, name) for name in parts})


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


def _columns(served: NDArray[Any], model: State) -> State:
    """Name the columns of the matrix, from its right end leftwards."""
    if model["kind"] == "multiclass":
        return _class_columns(served, model["trees"])
    columns: State = {}
    if model.get("coverage"):
        served, own = served[:, :-15], served[:, -15:]
        named: State = {
            "unit": 0,
            "bets": np.s_[1:3],
            "coin_sums": np.s_[3:5],
            "context": np.s_[5:13],
        }
        columns = {
            f"intervals.{n}": own[:, k] for n, k in {**named, "lower": 13, "upper": 14}.items()
        }
    prediction, margin = served[:, 0], served[:, 1]
    if model.get("trees"):
        served, own = served[:, : -6 - _MEMO], served[:, -6 - _MEMO :]
        named = {"correction": 2, "offset": 3, "output": 4, "margin": 5}
        columns |= {f"trees.{name}": own[:, k] for name, k in named.items()}
        columns |= {"trees.prediction": prediction, "trees.memo": _singles(own[:, 6:])}
        prediction, margin = own[:, 0], own[:, 1]
    base = "experts" if model["kind"] == "experts" else "linear"
    first = {"prediction": prediction, "margin": margin, "members": served[:, 2:]}
    return columns | {f"{base}.{name}": values for name, values in first.items()}


def _class_columns(served: NDArray[Any], has_trees: bool) -> State:
    count, sharpness, gain = (served[:, [k]] for k in (2, 3, 4))
    pairs = _singles(served[:, 5 + _MEMO * has_trees :])
    odds, outputs = pairs[:, ::2], pairs[:, 1::2]
    is_met = np.arange(odds.shape[1]) < count

    def log_softmax(scores: NDArray[Any]) -> NDArray[Any]:
        total = np.logaddexp.reduce(scores, axis=1, where=is_met, initial=-np.inf, keepdims=True)
        return np.where(is_met, scores - np.nan_to_num(total, neginf=0.0), -np.inf)

    offsets = np.where(is_met, np.maximum(log_softmax(sharpness * odds), -30.0), -np.inf)
    columns = {"classes.log_probabilities": offsets, "classes.odds": odds}
    if has_trees:
        columns["trees.log_probabilities"] = log_softmax(offsets + gain * outputs)
        columns |= {"trees.outputs": outputs, "trees.memo": _singles(served[:, 5 : 5 + _MEMO])}
    return columns


def _singles(floats: NDArray[Any]) -> NDArray[np.float32]:
    return np.ascontiguousarray(floats).view(np.float32)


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
