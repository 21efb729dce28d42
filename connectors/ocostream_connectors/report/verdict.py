"""One line that says whether the model was any good."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ocostream.meter.reading import CONSTANT, EXPERT_MEAN, LINEAR, PREVIOUS, WITHOUT_HISTORY
from ocostream_connectors.report import coverage
from ocostream_connectors.report.wording import baseline_name, loss_name, percent

FEW_EXAMPLES = 100
NARROW_LEAD = 0.02
MANY_UNSCORED = 0.05


class Verdict(NamedTuple):
    tone: Literal["good", "fair", "poor"]
    text: str


def judge(summary: Mapping[str, Any]) -> Verdict:
    """Compare the model with its strongest baseline, and with the best fixed model."""
    loss, examples = summary["mean_loss"], summary["scored"]
    rivals = {name: rival for name, rival in summary["baselines"].items() if rival is not None}
    if only_class := summary.get("only_class"):
        return Verdict("poor", one_class_warning(only_class))
    if loss is None and summary["warm_up"] == summary["rows"] > 0:
        return Verdict("fair", "No verdict: every row was served before any label was learnt.")
    if loss is None or not rivals:
        return Verdict("fair", "No verdict: no prediction could be scored against a label.")
    if examples < FEW_EXAMPLES:
        return Verdict("fair", f"No verdict: it takes {FEW_EXAMPLES} examples, not {examples}.")

    # The model's own parts are no rivals.
    linear = rivals.pop(LINEAR, None) if summary.get("trees") else None
    base = rivals.pop(WITHOUT_HISTORY, None) if summary.get("history") else None
    # A column pays what the model paid wherever it is empty, so an empty one would always tie.
    columns = (name for name in rivals if name not in (CONSTANT, PREVIOUS, EXPERT_MEAN))
    echoes = [name for name in columns if math.isclose(rivals[name], loss)]
    tone, text = _compare(summary, {name: rivals[name] for name in rivals if name not in echoes})
    if echoes:
        names = ", ".join(baseline_name(name, summary) for name in echoes)
        text += f" Left out, as empty or a copy of the model: {names}."
    if base:
        change = "lowers" if loss <= base else "raises"
        text += f" History {change} the loss by {percent(abs(loss / base - 1))}."
    elif linear:
        text += f" With trees, the loss is {_against(loss, linear)} the linear part's."
    if summary["unscored"] >= MANY_UNSCORED:
        text += f" After the warm-up, {percent(summary['unscored'])} of rows are unscored."
    return Verdict(tone, text)


def one_class_warning(only_class: str) -> str:
    return (
        f"Only the class {only_class!r} has been learnt, so the predictions and their loss mean "
        "nothing. If other events bring no label, give them one with `on_timeout` under [labels]."
    )


def _compare(summary: Mapping[str, Any], rivals: Mapping[str, float]) -> Verdict:
    loss = summary["mean_loss"]
    # Where baselines tie, the constant is the plainer one to name.
    strongest = min(rivals, key=lambda name: rivals[name] * (1 if name == CONSTANT else 1.001))
    rival = baseline_name(strongest, summary)
    if rivals[strongest] == 0:
        return Verdict("poor" if loss else "fair", f"Nothing to learn: {rival} makes no error.")
    lead = 1 - loss / rivals[strongest]
    measured = f"{loss_name(summary['loss'])} {_against(loss, rivals[strongest])} {rival}"
    if not any(
        map(summary.get, ("trees", "confusion", "history"))
    ):  # their comparators are simpler
        measured += _hindsight(summary["regret"])
    if complaint := coverage.complaint(summary):
        return Verdict("poor", f"{complaint}; {measured}.")
    if lead >= NARROW_LEAD:
        return Verdict("good", f"Beats every baseline: {measured}.")
    if lead > -NARROW_LEAD:
        return Verdict("fair", f"Level with a baseline: {measured}.")
    return Verdict("poor", f"Loses to a baseline: {measured}.")


def _hindsight(regret: Mapping[str, Any]) -> str:
    best, excess = regret["comparator_loss"], regret["estimate"]
    if not best or excess is None or best + excess > 1e4 * best:  # a fit that is all but perfect
        return ""
    about = "" if regret["kind"] == "exact" else "about "
    return f"; {about}{_against(best + excess, best)} the best fixed model"


def _against(loss: float, rival: float) -> str:
    if loss >= 3 * rival:
        return f"{loss / rival:,.1f} times that of"
    return f"{percent(abs(loss / rival - 1))} {'below' if loss < rival else 'above'}"
