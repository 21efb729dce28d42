"""The migration from format 1, plain data to plain data. No other module knows that format.

Format 1 stored a learner's arrays by their paths in the first release's classes, and a record's
fields by position. The tables here describe that release, so they never change. What they give is
version 1 of each stored thing, from which the codec carries on. Other state passes unchanged.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocostream.checkpoint.codec import TAG, State
from ocostream.checkpoint.lazy import Lazy

ARRAY_EXTENSION = 1

_LARGEST_CROPPED = 1 << 20  # elements
_RENAMED = {
    "schedule": "steps",
    "slot_accounts": "accounts",
    "slot_beliefs": "beliefs",
    "slot_places": "places",
    "audit": "sample",
    "sequels": "transitions",
}
# A learner is known by its fields, with the width of its `totals`. After its name come its records.
_LEARNERS: dict[str, tuple[str, dict[str, str]]] = {
    "calibration coverage guard learner scaler totals3": (
        "model.linear",
        {"totals": "examples weight origin"},
    ),
    "experts mixer totals2": ("model.experts", {"totals": "examples last_label"}),
    "scales table totals6": ("scaler", {"totals": "rows slots numbers counted present is_text"}),
    "features histories": (
        "scales",
        {
            "features": "slot level centre gain seen total squares due",
            "histories": "born forgotten level",
        },
    ),
    "keys used": ("key_table", {}),
    "errors": ("label_guard", {"errors": "peak latest"}),
    "sides": ("calibration", {"sides": "steepness variance"}),
    "totals2": ("coverage", {"totals": "offset error"}),
    "totals1": ("step_sizes", {"totals": "rounds"}),
    "totals3": ("newton.rule", {"totals": "rounds trust error"}),
    "rule slot_beliefs": ("newton.diagonal", {"slot_beliefs": "weight variance last_seen"}),
    "covariance diagonal head head_size slot_places": ("newton.full", {}),
    "slot_accounts": ("bettors.cocob", {"slot_accounts": "bet coin_sum size_sum largest reward"}),
    "KT": ("bettors.kt", {"accounts": "wealth coin_sum next_round"}),
    "ONS": ("bettors.ons", {"accounts": "wealth fraction squares"}),
    "coin_sum totals2": ("vector_kt", {"totals": "wealth next_round"}),
    "experts totals1": ("ml_poly", {"experts": "regret squares latest", "totals": "largest"}),
    "losses schedule weights": ("hedge", {}),
    "losses totals1 weights": ("ada_hedge", {"totals": "gaps"}),
    "box centre gradient_sum schedule": ("leader.box", {}),
    "gradient_sum schedule": ("leader.ball", {}),
    "gradient_sum point schedule": ("leader.simplex", {}),
    "dual schedule": ("mirror_descent", {}),
    "entries totals4": ("dual_vector", {"totals": "scale powers peak q"}),
    "point schedule": ("descent", {}),
    "point projection schedule": ("descent", {}),
    "box": ("projection.listed", {}),
    "high low": ("region.box", {}),
    "members mixer": ("blend", {}),
    "bettors": ("coordinatewise", {}),
    "inner totals2": ("bounded", {"totals": "largest rounds"}),
    "inner totals1": ("sleeping", {"totals": "largest"}),
    "mixer": ("all_present", {}),
    "inner labels": ("rescaled", {"labels": "count squares scale"}),
    "average inner totals1": ("averaged", {"totals": "points"}),
    "inner outward point": ("constrained", {}),
    "inner outward point region": ("constrained", {}),
    "inner offset": ("shift", {}),
    "direction magnitude": ("magnitude_direction", {}),
    "first second": ("sum", {}),
}
# A part of the meter is known by the first of these fields that it has.
_METER = {
    "hindsight": "meter.past",
    "comparator": "meter.hindsight",
    "quadratics": "meter.best_linear",
    "overflowed": "meter.best_experts",
    "products": "meter.least_squares",
    "crowded": "meter.columns",
    "folded": "meter.quadratics",
    "hessian": "meter.taylor_sum",
    "matrix": "meter.ramp_rows",
    "kinks": "meter.ramps",
    "priorities": "meter.sample",
    "saving": "meter.rare",
    "squares": "meter.moments",
    "sums": "meter.tally",
    "run": "meter.health",
    "earlier": "meter.loss_spikes",
    "losses": "meter.block",
    "starts": "raw_rows",
}


def array_fields(data: memoryview) -> tuple[str, tuple[int, ...], None, memoryview]:
    """Return an array's type, shape, mask and elements, which are format 2's fields."""
    element, ndim = struct.unpack_from("2sB", data)
    return element.decode(), struct.unpack_from(f"<{ndim}Q", data, 3), None, data[3 + 8 * ndim :]


def upgraded_estimator(state: State) -> State:
    if TAG in state:
        return state
    recipes = {name: _recipe(state[name]) for name in ("learner", "recipe")}
    model, names = upgraded_model(state["model"], state), _tagged("names", state["names"])
    return _tagged("estimator", {**state, **recipes, "model": model, "names": names})


def upgraded_task(parts: Mapping[str, State]) -> Mapping[str, State]:
    """Return a task's parts under the same names. Each is migrated when it is read."""
    if TAG in parts["job"]:
        return parts
    prototype = parts["prototype"]

    def upgraded(name: str) -> State:
        part = parts[name]
        match name.partition("/")[0]:
            case "progress":
                return _tagged("progress", {**part, "roles": _roles(part["roles"])})
            case "job" | "names" | "join" as kind:
                return _tagged(kind, part)
            case "prototype":
                return upgraded_estimator(part)
            case "models":
                return {**part, "model": upgraded_model(part["model"], prototype)}
            case "dormant":
                return upgraded_model(part, prototype)
            case "meter":
                return _upgraded_meter(part)
        return part

    return Lazy({name: functools.partial(upgraded, name) for name in parts})


def _upgraded_meter(state: State) -> State:
    held = {name: _meter(state[name]) for name in state.keys() & {"past", "recent", "pending"}}
    return _tagged("meter", state | held)


def upgraded_model(state: State, estimator: State) -> State:
    tree: State = {}
    for path, array in state["arrays"].items():
        *parents, name = path.split(".")
        functools.reduce(lambda node, key: node.setdefault(key, {}), parents, tree)[name] = (
            _uncropped(array)
        )
    arrays = _learner(tree, _bettors(estimator["recipe"]))
    if "scaler" in arrays:
        arrays = _linear_model(arrays, estimator["class"].endswith("Classifier"))
    return _tagged("model", {"size": state["size"], "arrays": arrays})


def _linear_model(old: State, has_classes: bool) -> State:
    """Regroup a linear model's fields, and mark its scales as `upgrades.scales` expects."""
    [(examples, weight, origin)] = old["totals"].tolist()
    if has_classes:
        labels = _tagged("labels.classes", {"calibration": old["calibration"]})
    else:
        units = {"totals": _record(origin=origin)}
        kept = {name: old[name] for name in ("guard", "coverage")}
        labels = _tagged("labels.quantities", kept | {"units": _tagged("label_units", units)})
    mark = {"rules": _record(format_1=1.0)}
    weights = _record(count=examples, total=weight)
    fields = {
        "scaler": old["scaler"] | {"scales": old["scaler"]["scales"] | mark},
        "learner": old["learner"],
        "labels": labels,
        "weight_unit": _tagged("weight_unit", {"totals": weights}),
        "totals": _record(examples=examples),
    }
    return _tagged("model.linear", fields)


def _roles(state: State) -> State:
    """Settle each column on the kind that it had mostly held, which is what its weights mean."""
    leads = state["number_lead"].items()
    votes = {name: [1000, int(lead > 0), int(lead < 0)] for name, lead in leads if lead}
    return {"negative": state["negative"], "votes": votes}


def _tagged(name: str, fields: Mapping[str, Any]) -> State:
    return {TAG: f"{name}/1", **{_RENAMED.get(key, key): value for key, value in fields.items()}}


def _recipe(value: Any) -> Any:
    if isinstance(value, dict):
        return _tagged(value["class"], {n: _recipe(v) for n, v in value["settings"].items()})
    return list(map(_recipe, value)) if isinstance(value, list) else value


def _bettors(recipe: Any) -> Iterator[str]:
    """Yield KT and ONS in the order of their arrays, which nothing else tells apart."""
    if isinstance(recipe, dict):
        if recipe["class"] in ("KT", "ONS"):
            yield recipe["class"]
        recipe = list(recipe["settings"].values())
    for part in recipe if isinstance(recipe, list) else ():
        yield from _bettors(part)


def _learner(node: Any, bettors: Iterator[str]) -> Any:
    if not isinstance(node, dict):
        return node
    if "alike" in node:  # a blend's members, as a linked list of runs of one type
        run = [_learner(member, bettors) for member in node["alike"].values()]
        return run + (_learner(node["rest"], bettors) if "rest" in node else [])
    known_by = " ".join(f"totals{node[n].shape[1]}" if n == "totals" else n for n in sorted(node))
    name, records = _LEARNERS[next(bettors, "") if known_by == "accounts" else known_by]
    fields = {field: _learner(child, bettors) for field, child in node.items()}
    if name == "newton.full":  # its rows were stored with their padding
        fields["covariance"] = node["covariance"][:, : len(node["covariance"])]
    for field, columns in records.items():
        dtype = np.dtype([(column, np.float64) for column in columns.split()])
        fields[field] = node[field].astype(np.float64, "C", "no").view(dtype).squeeze(1)
    return _tagged(name, fields)


def _record(**values: float) -> NDArray[Any]:
    return np.array([tuple(values.values())], [(name, np.float64) for name in values])


def _uncropped(array: Any) -> Any:
    if not isinstance(array, dict):
        return array
    (height, width), corner = array["shape"], array["corner"]
    if int(height) * int(width) > _LARGEST_CROPPED:
        raise ValueError(f"a stored matrix has the impossible shape {array['shape']}")
    return np.pad(corner, ((0, height - corner.shape[0]), (0, width - corner.shape[1])))


def _meter(value: Any) -> Any:
    if not isinstance(value, dict):
        return list(map(_meter, value)) if isinstance(value, list) else value
    if "listed" in value:
        return _unthinned(value["shape"], value["listed"], value["values"])
    name = _METER[next((field for field in _METER if field in value), "")]
    return _tagged(name, {field: _meter(part) for field, part in value.items()})


def _unthinned(shape: list[int], listed: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    if math.prod(shape) > 8 * len(listed):
        raise ValueError("an array of the meter is incomplete")
    array = np.zeros(shape, values.dtype)
    array.ravel()[np.unpackbits(listed, count=array.size).view(bool)] = values
    return array
