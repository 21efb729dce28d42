"""What a model or a task says of itself, as flat maps to compare with a release's."""

import math


def flat(value, path=""):
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    return {k: v for key in value for k, v in flat(value[key], f"{path}/{key}").items()}


def assert_same(found, recorded, tolerance=1e-9):
    """A later release may say more than the recorded one did, but never less."""

    def agrees(key):
        new, old = found.get(key), recorded[key]
        if isinstance(old, float) and new is not None:
            solved = key.endswith("/regret")  # by iteration, to a tolerance
            return math.isclose(new, old, rel_tol=max(tolerance, 1e-6 * solved), abs_tol=1e-12)
        return key in found and new == old

    differences = {key: (found.get(key), recorded[key]) for key in recorded if not agrees(key)}
    assert recorded and not differences, f"(now, recorded): {differences}"


def of_estimator(model):
    point = model.model if hasattr(model, "coverage") else model
    by_name = point.importances if hasattr(point, "importances") else point.weights
    return {
        "examples": model.n_examples,
        "classes": " ".join(map(str, getattr(model, "classes", ()))),
        "names": " ".join(sorted(map(str, by_name))),
        "by name": by_name,
    }


def counts(task):
    status = task.status()
    names = ("consumed", "predictions", "examples", "inherited", "models", "pending")
    return {name: getattr(status, name) for name in names} | {
        "keys": " ".join(task.keys()),
        "classes": " ".join(status.classes),
        "rejected": sum(status.rejected.values()),
        "join": {rule: n for rule, n in status.join.counts.items() if n} if status.join else {},
    }


def scores(task):
    """Return the figures that follow from what was served and its labels alone."""
    status = task.status()
    running = status.reading.running
    learnt = ("constant", "previous")
    return {
        "loss": running.loss,
        "baselines": {name: x for name, x in running.baselines.items() if name not in learnt},
        "mean_prediction": running.mean_prediction,
        "accuracy": running.accuracy,
        "coverage": status.coverage or {},
        "confusion": status.reading.confusion,
    }


def of_task(task):
    reading = task.status().reading
    keys = task.keys() if task.job.columns.key else [None]
    return {
        "counts": counts(task),
        "scores": scores(task),
        "running": reading.running,
        "window": reading.window,
        "regret": reading.regret.estimate,
        "models": {key: of_estimator(task.estimator(key)) for key in keys},
    }
