"""A stage as a newcomer would write one, in plain Python: a model's mean error so far."""

from typing import Annotated, NamedTuple

from ocostream.compiler.arrays import Floats
from ocostream.models import model_set
from ocostream.models.served import Column, Earlier
from ocostream.models.stage import Stage
from ocostream.models.steps import LEARN, PREDICT


class MeanColumns(NamedTuple):
    prediction: Annotated[Floats, Earlier("prediction")]
    mean_error: Annotated[Floats, Column(is_answer=True)]
    served: Floats


class MeanErrorStage(Stage):
    """Serves the mean of the label less the prediction that its event was served."""

    name = "errors"
    Columns = MeanColumns

    def __init__(self, shared, initial):
        super().__init__(shared, initial)
        self.totals = []

    @staticmethod
    def is_wanted(spec):
        return True

    def add(self, state):
        self.totals.append(dict(state or {"sum": 0.0, "count": 0}))

    def keep(self, numbers):
        self.totals = [self.totals[number] for number in numbers]

    def state(self, number):
        return dict(self.totals[number])

    def run(self, batches, start, stop):
        steps, _, labels, _, _, own = batches[0]
        for t, number, action in zip(*steps.span(start, stop), strict=True):
            totals = self.totals[number]
            if action & PREDICT:
                own.mean_error[t] = totals["sum"] / max(totals["count"], 1)
                own.served[t] = own.prediction[t]
            if action & LEARN:
                totals["sum"] += labels[t] - own.served[t]
                totals["count"] += 1


def add_stage(monkeypatch):
    monkeypatch.setattr(model_set, "STAGES", (*model_set.STAGES, f"{__name__}:MeanErrorStage"))
