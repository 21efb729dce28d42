"""What `ocostream init` makes of the first messages of a topic."""

from __future__ import annotations

import pyarrow as pa
from msgspec.structs import replace

from ocostream.arrow.buffers import Mask, is_present, to_arrow
from ocostream.errors import InputError
from ocostream.schema.messages.envelopes import refuse_envelope
from ocostream.schema.names import KEY
from ocostream.spelling import did_you_mean, listing
from ocostream.stream import Columns, Job
from ocostream_connectors.advice.first_rows import SAMPLE_ROWS, FirstRows
from ocostream_connectors.kafka import KafkaSettings
from ocostream_connectors.kafka.admin import sampling


class TopicSample:
    """The first messages of the events' topic, and of the labels' if they have their own."""

    def __init__(self, settings: KafkaSettings) -> None:
        topics = dict.fromkeys(filter(None, (settings.events, settings.labels)))
        self._polled = [sampling.first_messages(settings, t, SAMPLE_ROWS) for t in topics]
        self.settings = sampling.with_format(settings, self._polled[0])

    def read(self, columns: Columns) -> tuple[FirstRows, FirstRows | None]:
        """Return the events, and the labels if those come in messages of their own."""
        job = Job(columns=replace(columns, keep=(KEY,)))  # in case the key is the id
        batches = [sampling.rows_of(job, self.settings, p, SAMPLE_ROWS) for p in self._polled]
        events, labels, target = batches[0], batches[-1], columns.target
        if target not in (names := labels.schema.names):
            for batch in batches:
                refuse_envelope(job.selector, batch.schema.names)
            names = [name for name in names if name != KEY]
            late = "" if len(batches) > 1 else "; if labels have their own topic, give --labels"
            hint = did_you_mean(target, names) or f" among {listing(list(map(repr, names)))}{late}"
            raise InputError(f"the first messages have no column {target!r}{hint}")
        if len(batches) == 1:
            has_target = is_present(events[target])
            events, labels = _rows(events, ~has_target), _rows(events, has_target)
            always = {name for name in events.schema.names if not events[name].null_count}
            if not len(labels) or always <= {*labels.schema.names}:
                return FirstRows(batches[0], job.selector), None
        return FirstRows(events, job.selector), FirstRows(labels, job.selector)


def _rows(batch: pa.RecordBatch, wanted: Mask) -> pa.RecordBatch:
    """Return some rows, without the columns that they leave empty."""
    rows = batch.filter(to_arrow(wanted))
    return rows.select([name for name in rows.schema.names if rows[name].null_count < len(rows)])
