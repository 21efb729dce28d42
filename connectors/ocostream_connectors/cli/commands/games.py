"""`ocostream games`: three games on [0, 1], with each regret beside its bound."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from ocostream.errors import InputError
from ocostream_connectors.extras import needing_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ocostream.games import Outcome

_LISTED_POINTS = 4
_DRAWN_POINTS = 40


def games(
    rounds: Annotated[int, typer.Option(help="How many rounds each game lasts.")] = 1_000,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw them to a .png, .svg or .pdf file.")
    ] = None,
) -> None:
    """Play three textbook games, and print each regret beside its bound."""
    from ocostream.games import play_games

    outcomes = play_games(rounds)
    _print_table(outcomes, rounds)
    if plot:
        figure = _draw(outcomes)
        try:
            figure.savefig(plot, format=plot.suffix[1:] or "png", dpi=110)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot write {plot}: {error}") from error


def _print_table(outcomes: list[Outcome], rounds: int) -> None:
    table = Table(
        Column("Game", no_wrap=True),
        Column("Regret", justify="right", no_wrap=True),
        Column("Bound", no_wrap=True),
        "First points",
        title=f"Three games on [0, 1], T = {rounds:,}",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
    )
    for outcome in outcomes:
        table.add_row(
            outcome.name,
            f"{outcome.regrets[-1]:.6g}",
            f"{outcome.side} {outcome.formula} = {outcome.bounds[-1]:.4g}",
            " ".join(f"{point:.3g}" for point in outcome.points[:_LISTED_POINTS]),
        )
    Console().print(table)


def _draw(outcomes: list[Outcome]) -> Figure:
    with needing_extra("plot", "--plot"):
        from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5.5), layout="constrained")
    panels = figure.subplots(2, len(outcomes), height_ratios=(2, 3))
    for outcome, (above, below) in zip(outcomes, panels.T, strict=True):
        rounds = range(1, len(outcome.points) + 1)
        above.plot(rounds[:_DRAWN_POINTS], outcome.points[:_DRAWN_POINTS], ".-", linewidth=0.7)
        above.set(title=outcome.name, xlabel="first rounds", ylim=(-0.05, 1.05))
        below.plot(rounds, outcome.regrets, label=f"regret: {outcome.regrets[-1]:.6g}")
        below.plot(rounds, outcome.bounds, "--", label=f"{outcome.side} {outcome.formula}")
        top = 1.3 * max(outcome.regrets.max(), outcome.bounds.max())  # room for the legend
        below.set(xlabel="round", ylim=(0.0, top))
        below.legend(loc="upper left", frameon=False)
    panels[0, 0].set_ylabel("point played")
    panels[1, 0].set_ylabel("regret against the best point")
    for panel in panels.flat:
        panel.spines[["top", "right"]].set_visible(False)
    return figure
