"""ocostream with no settings, beside river and Vowpal Wabbit at their defaults and tuned.

    python -m benchmarks.accuracy [FOLDER]

Without a folder it takes the streams that PyPI packages carry.
"""

import dataclasses
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import ocostream
from benchmarks.accuracy import public_streams
from benchmarks.accuracy.peers import peer_scores
from benchmarks.accuracy.streams import METRICS, Stream, read_streams
from benchmarks.speed.timing import print_table
from ocostream import recipes

DEFAULTS = {
    "log loss": (ocostream.ParameterFreeClassifier, recipes.classifier_portfolio()),
    "hinge error": (ocostream.HingeClassifier, recipes.classifier_portfolio()),
    "RMSE": (ocostream.ParameterFreeRegressor, recipes.regressor_portfolio()),
    "blend RMSE": (ocostream.ExpertAggregator, recipes.expert_portfolio()),
}


def our_scores(stream: Stream, metric: str) -> list[float]:
    """Return the default's score, and then its score without each member in turn."""
    estimator, portfolio = DEFAULTS[metric]
    members = portfolio.members
    fewer = [members[:k] + members[k + 1 :] for k in range(len(members))]
    learners = [None, *(dataclasses.replace(portfolio, members=kept) for kept in fewer)]
    runs = (
        estimator(learner=one).predict_learn_many(stream.rows, stream.labels) for one in learners
    )
    return [stream.score(metric, given) for given in runs]


def report(folder: Path) -> None:
    results = defaultdict(dict)
    for stream in read_streams(folder):
        for metric in METRICS[stream.kind]:
            results[metric][stream.name] = our_scores(stream, metric), peer_scores(stream, metric)

    for metric, streams in results.items():
        lines, ratios = [], []
        for name, (ours, peers) in streams.items():
            ratios.append([score / min(peers.values()) for score in ours])
            lines.append((name, *(f"{s:.4g}" for s in (ours[0], *peers.values())), ratios[-1][0]))
        print_table((metric, "ocostream", *peers, "Ratio"), lines)
        cases = ["Whole", *(f"Without {member}" for member in DEFAULTS[metric][1].members)]
        print_table(
            ("Portfolio", "Geometric mean of the ratios", "Worst"),
            [
                (case, f"{geometric_mean(column):.3f}", max(column))
                for case, column in zip(cases, zip(*ratios, strict=True), strict=True)
            ],
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        report(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            public_streams.write(Path(temporary))
            report(Path(temporary))
