"""The outcome of a batch that was processed in parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from ocostream.schema.batch.records import array_of, batch_of
from ocostream.stream.results import Outcome


def joined(parts: Mapping[int, Outcome]) -> Outcome:
    """Join the outcomes of parts, which are given by the row that each starts at."""
    outcomes = list(parts.values())
    if len(outcomes) == 1:
        return outcomes[0]
    filled = [outcome for outcome in outcomes if len(outcome.rows)] or outcomes
    histories = [outcome.history for outcome in outcomes if outcome.history is not None]
    numbers = [each.history_numbers for each in outcomes if each.history_numbers is not None]
    return Outcome(
        _concatenated([outcome.predictions for outcome in filled]),
        np.concatenate([start + outcome.rows for start, outcome in parts.items()]),
        [r._replace(row=start + r.row) for start, part in parts.items() for r in part.rejects],
        sum(outcome.examples for outcome in outcomes),
        np.concatenate([outcome.label_delays for outcome in outcomes]),
        np.concatenate(histories) if histories else None,
        np.concatenate(numbers) if numbers else None,
    )


def _concatenated(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    columns = {}
    for name in batches[0].schema.names:
        arrays = [batch[name] for batch in batches]
        if len({array.type for array in arrays}) == 1:
            columns[name] = pa.concat_arrays(arrays)
        else:  # an id of mixed types may have only one in each part
            columns[name] = array_of(name, [cell for array in arrays for cell in array.to_pylist()])
    return batch_of(columns)
