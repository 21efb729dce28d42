"""The lines of scores that the demo prints as it goes."""

from __future__ import annotations

from rich.text import Text

from ocostream.meter.reading import CONSTANT, LINEAR
from ocostream.stream import Batch, Listener, Outcome, Status, Task
from ocostream_connectors.cli import terminal

_FIRST_LINES = (100, 200, 500, 1000, 2000)
_LINE_EVERY = 5000
_BAR_CELLS = 25
LEGEND = """\
linear    the log loss of the model's linear part, without its trees
constant  the log loss of the best constant guess, chosen in hindsight
regret    total loss above that of the best fixed linear model in hindsight;
          below zero, learning as it goes has beaten even that model
"""


class Scoreboard(Listener):
    """Prints a line of scores at round numbers of rows."""

    def __init__(self) -> None:
        self.rows = 0

    def on_batch(self, task: Task, batch: Batch, outcome: Outcome, seconds: float) -> None:
        if not self.rows:
            heading = f"{'rows':>7}{'log loss':>10}{'linear':>9}{'constant':>10}{'regret':>8}"
            terminal.out.print(f"{heading}   loss saved by the trees", style="bold")
        self.rows += batch.rows.num_rows
        if self.rows in _FIRST_LINES or self.rows % _LINE_EVERY == 0:
            terminal.out.print(_line(task.status()), soft_wrap=True)


def _line(status: Status) -> Text:
    scores = status.reading.running
    assert scores is not None
    constant, linear = scores.baselines[CONSTANT], scores.baselines[LINEAR]
    saved = 1 - scores.loss / linear
    mark = "#" if terminal.out.options.ascii_only else "━"
    return Text.assemble(
        f"{status.examples:>7,}",
        (f"{scores.loss:>10.4f}", "bold"),
        f"{linear:>9.4f}{constant:>10.4f}{status.reading.regret.estimate:>8.1f}   {saved:>z4.0%} ",
        (mark * round(saved * _BAR_CELLS), "green"),
    )
