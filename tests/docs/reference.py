"""Writes docs/python.md from the signatures and docstrings: `python -m tests.docs.reference`."""

import functools
import importlib
import inspect
import re

from tests.docs.pages import ROOT

PAGE = ROOT / "docs/python.md"
HEAD = """# Python reference

These are all the exported names. Each is kept in later releases, and anything else may change. A
parameter that several share is described where it first appears. `help()` shows the same text with
examples, and `python -m tests.docs.reference` writes this page from it.
"""
MODULES = {
    "ocostream": "[Estimators](estimators.md), and their [checkpoints](checkpoints.md).",
    "ocostream.stream": "[Jobs from Python](streams.md). Settings are as in a [config](config.md).",
    "ocostream_connectors.kafka": "[The service on Kafka](operations.md).",
    "ocostream_connectors.files": "[Files](files.md), as `backtest`, `init` and `serve` read them.",
    "ocostream_connectors.prometheus": "[Metrics](monitoring.md#metrics).",
    "ocostream_connectors.report": "A backtest's [summary and report](backtest.md).",
    "ocostream_connectors.cli": "The [command line](cli.md).",
    "ocostream.recipes": "The [toolbox](toolbox.md) of learners.",
    "ocostream.optim": "An optimiser for river's own models.",
    "ocostream.games": "What `ocostream games` plays.",
    "ocostream.meter": "Loss, baselines and [regret](regret.md).",
    "ocostream.checkpoint": "The [stored format](checkpoints.md).",
    "ocostream.estimators": "Parts for running estimators in a loop of your own.",
    "ocostream.features": "Rows in the form that compiled code takes.",
    "ocostream.errors": "The errors.",
}
METHODS = {
    "Task": "process score status keys estimator with_models forget "
    "save load parts changed_parts restore",
    "Follower": "predict catch_up tasks age",
    "RegretMeter": "update update_many for_model regret window_regret reading",
    "Listener": "on_assign on_batch on_commit on_drop",
}
CONSTANTS = {
    "FORMAT_VERSION": "The format that this release writes.",
    "LEARN": "The bit of an action in `Steps` that learns the row.",
    "PREDICT": "The bit of an action in `Steps` that predicts the row.",
    "STORABLE": "The classes that `save` takes.",
    "Source": "An iterable of `Assigned`, `Batch` and `Revoked`, and of None while it is idle.",
}
_PARAMETER = re.compile(r"^(\w[\w, ]*)\n((?:    .*\n?)+)", re.MULTILINE)


def signature(name, value):
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return name
    spelt = []
    for parameter in (p for p in found if p.name != "self" and p.kind < p.VAR_KEYWORD):
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in spelt:
            spelt.append("*")
        default = parameter.default
        is_plain = default is None or isinstance(default, int | float | str) or default == ()
        given = "" if default is parameter.empty else f"={default!r}" if is_plain else "=…"
        spelt += [parameter.name + given] * (parameter.kind != parameter.VAR_POSITIONAL)
    return f"{name}({', '.join(spelt)})".replace("'", '"')


def meaning(value, said):
    """Return a docstring's prose, with each parameter that `said` does not hold yet."""
    is_described = callable(value) or isinstance(value, property | functools.cached_property)
    text = inspect.cleandoc(value.__doc__ or "") if is_described else ""
    text = re.split(r"\n\n(?:Examples\n|>>>)", text)[0]
    prose, _, parameters = text.partition("Parameters\n----------\n")
    for names, about in _PARAMETER.findall(parameters):
        if (names, about.strip()) not in said:
            said.add((names, about.strip()))
            prose += f" `{names.replace(', ', '`, `')}`: {about}"
    return " ".join(prose.split()).replace("|", "\\|")


def build():
    homes, said, sections = {}, set(), [HEAD]
    for module_name, about in MODULES.items():
        module, rows, elsewhere = importlib.import_module(module_name), [], []
        for name in sorted(module.__all__, key=lambda name: ("ParameterFree" not in name, name)):
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            if homes.setdefault((name, id(value)), module_name) != module_name:
                elsewhere.append(f"`{name}`")
                continue
            named = [(name, value)]
            named += [(f"{name}.{m}", getattr(value, m)) for m in METHODS.get(name, "").split()]
            for title, item in named:
                text = CONSTANTS.get(title) or meaning(item, said)
                assert text, f"{title} has no docstring"
                rows.append(f"| `{signature(title, item)}` | {text} |\n")
        also = f" It {'also ' * bool(rows)}has {', '.join(elsewhere)}, as above." * bool(elsewhere)
        table = "\n| Name | What it is |\n|---|---|\n" * bool(rows) + "".join(rows)
        sections.append(f"## `{module_name}`\n\n{about}{also}\n{table}")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(build())
