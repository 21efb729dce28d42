"""A worker: the runner's source of shards and batches, for as long as the service runs."""

from __future__ import annotations

import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeAlias

from ocostream.errors import CheckpointError
from ocostream.stream import Assigned, Batch, Revoked
from ocostream_connectors.kafka import logs
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.interface import BrokerError, MessageReader, Partition
from ocostream_connectors.kafka.state.reading import StateTail
from ocostream_connectors.kafka.state.replica import Replica
from ocostream_connectors.kafka.topology import Topology
from ocostream_connectors.kafka.worker.inbox import Inbox
from ocostream_connectors.kafka.worker.membership import Membership
from ocostream_connectors.kafka.worker.rescue import rescue
from ocostream_connectors.kafka.worker.shard import Shard, refuse_lost_offsets, take_over

Items: TypeAlias = Iterator[Assigned | Batch | Revoked | None]

_POLL_MESSAGES = 10_000
_POLL_SECONDS = 0.02
_REFRESH_SECONDS = 1.0
# Live messages gather between polls, since a batch costs much the same whatever its size.
_POLLS_A_COMMIT, _LONGEST_GATHER = 4, 0.05
_FIRST_PAUSE, _PAUSE_AFTER_LOSS, _LONGEST_PAUSE = 0.2, 1.6, 10.0
# With a backlog, throughput matters more than latency: commits may take a tenth of the time.
_WORK_PER_COMMIT, _LONGEST_INTERVAL = 10, 10.0


class Worker:
    def __init__(
        self,
        cluster: Cluster,
        topology: Topology,
        membership: Membership,
        read: dict[int, Replica],
        warm_start: Any,
        on_lag: Callable[[str, int], None] | None,
        on_ready: Callable[[bool], None] | None,
    ) -> None:
        self._cluster, self._topology, self._membership = cluster, topology, membership
        self._warm_start, self._on_lag, self._on_ready = warm_start, on_lag, on_ready
        self._shards: dict[int, Shard] = {}
        self._inboxes: dict[Partition, list[Inbox]] = {}
        self._reader: MessageReader | None = None
        self._stalled_seconds: defaultdict[Partition, float] = defaultdict(float)
        self._wanted: set[int] | None = None
        self._is_ready = self._is_finishing = False
        self._standby, self._read = StateTail(cluster, topology), read
        self._next_refresh = self._next_poll = 0.0
        self._pause = _FIRST_PAUSE

    def items(self, stop: threading.Event, until_idle: bool) -> Items:
        while not stop.is_set():
            try:
                yield from self._follow_group()
                if self._wanted is None or len(self._shards) == len(self._wanted):
                    yield from self._work()
                    if until_idle and self._wanted is not None and (yield from self._drained()):
                        break
                yield None
            except BrokerError as error:
                yield from self._back_off(error, stop)
        try:
            yield from self._finish()
        except BrokerError as error:
            logs.warning("stopped_unconfirmed", cause=str(error))

    def commit_interval(self, name: str) -> float:
        shard, least = self._shards[int(name)], self._topology.settings.commit_interval
        if shard.sink.state.is_snapshot_behind or self._is_finishing:
            return 0.0
        if shard.sink.state.is_pressing or not any(inbox.has_backlog for inbox in shard.inboxes):
            return least
        return max(least, min(_WORK_PER_COMMIT * shard.sink.commit_seconds, _LONGEST_INTERVAL))

    def close(self) -> None:
        self._report_ready(False)
        self._close_reader()
        for shard in self._shards.values():
            shard.sink.close()

    def _follow_group(self) -> Items:
        """Release the shards that are no longer ours, and take over one that now is."""
        if lost := [number for number, shard in self._shards.items() if shard.sink.is_lost]:
            yield from self._release(lost)
            # If we were fenced, hear from the group first, or we would fence the new owner.
            self._pause = max(self._pause, _PAUSE_AFTER_LOSS)
            raise BrokerError("a transaction failed")
        yield from self._release(self._outgrown())
        partitions = self._membership.partitions
        wanted = (
            None if partitions is None else {p for p in partitions if p < self._topology.shards}
        )
        if wanted == set() and self._wanted != set():
            logs.info("standing_by")
            self._read.clear()
        self._wanted = wanted
        if wanted is None:  # outside the group, run on: whoever is given our shards fences us
            return
        yield from self._release(sorted(self._shards.keys() - wanted))
        if missing := wanted - self._shards.keys():
            # A restore can outlast an open transaction, and would hold up its readers.
            if any(shard.sink.is_open for shard in self._shards.values()):
                time.sleep(_POLL_SECONDS)
                return
            self._close_reader()
            self._look_at_topics()
            if not any(shard.sink.is_lost for shard in self._shards.values()):
                yield from self._take_over(min(missing), missing)

    def _outgrown(self) -> list[int]:
        """Return the shards that have gained partitions, and so must be taken over afresh."""
        inputs = self._topology.inputs
        return [n for n, shard in self._shards.items() if len(shard.inboxes) < len(inputs(n))]

    def _take_over(self, number: int, missing: set[int]) -> Items:
        followed = self._standby.replicas
        for unwanted in followed.keys() - missing:
            del followed[unwanted]
        earlier, is_followed = (
            followed.get(number, self._read.pop(number, None)),
            number in followed,
        )
        shard = take_over(
            self._cluster, self._topology, number, self._warm_start, earlier, is_followed
        )
        del earlier  # its chunks are not needed while the shard runs
        followed.pop(number, None)
        self._shards[number] = shard
        yield Assigned(shard.task, shard.sink, str(number))
        yield from self._snapshot_shares(shard)  # store a warm start, new settings or rules at once

    def _snapshot_shares(self, shard: Shard) -> Items:
        """Open a transaction for a snapshot's next share, and commit more while it is behind."""
        sink, state = shard.sink, shard.sink.state
        if state.has_snapshot_to_write and not (sink.is_open or sink.is_lost):
            yield shard.merge.empty_batch()
        while state.is_snapshot_behind and not sink.is_lost:
            yield shard.merge.empty_batch()

    def _finish(self) -> Items:
        """Release every shard. A snapshot spares a later release from replaying our journal."""
        self._is_finishing = True
        for shard in self._shards.values():
            sink = shard.sink
            if not sink.is_lost and (sink.state.request_quick_snapshot() or sink.is_open):
                yield shard.merge.empty_batch()
            while not sink.is_lost and sink.state.has_snapshot_to_write:
                yield shard.merge.empty_batch()
        self._is_finishing = False
        yield from self._release(list(self._shards))

    def _release(self, numbers: list[int]) -> Items:
        """Commit shards and let go of them, once their stored state is known to be there."""
        for number in numbers:
            yield Revoked(str(number))
            self._close_reader()
        try:
            changed = self._with_changed_state(numbers)
            for number in numbers:
                self._shards[number].sink.close()
                if number in changed:
                    rescue(self._cluster, self._topology, number, self._shards[number])
                del self._shards[number]
                logs.info("shard_released", shard=number)
        except BrokerError:
            for number in self._shards.keys() & numbers:  # so that they are released again
                self._shards[number].sink.is_lost = True
            raise

    def _work(self) -> Items:
        if self._reader is None and self._shards:
            self._inboxes = {}
            for inbox in (inbox for shard in self._shards.values() for inbox in shard.inboxes):
                self._inboxes.setdefault(inbox.partition, []).append(inbox)
            offsets = {p: min(i.fetched for i in inboxes) for p, inboxes in self._inboxes.items()}
            self._refresh_ends()
            refuse_lost_offsets(self._cluster, offsets)
            self._reader = self._topology.open_input(offsets)
        if time.monotonic() >= self._next_refresh:
            self._refresh_ends()
        if self._reader is None:
            self._stand_by()
            return
        self._report_ready(self._wanted is not None)
        if not self._behind():
            time.sleep(max(0.0, self._next_poll - time.monotonic()))
        self._reader.hold(held := self._held())
        started = time.monotonic()
        for messages in self._reader.poll(_POLL_SECONDS, _POLL_MESSAGES):
            inbox, *others = self._inboxes[messages.partition]
            inbox.add(messages, others)
            self._stalled_seconds.pop(messages.partition, None)
        self._check_reader_progress(self._behind() - held, time.monotonic() - started)
        gather = self._topology.settings.commit_interval / _POLLS_A_COMMIT
        self._next_poll = started + min(gather, _LONGEST_GATHER)
        yield from self._batches(draining=False)

    def _behind(self) -> set[Partition]:
        return {p for p, inboxes in self._inboxes.items() if any(i.is_behind for i in inboxes)}

    def _held(self) -> set[Partition]:
        """Return the partitions to fetch no more of, until a shard has caught up with them."""
        full = {p for p, inboxes in self._inboxes.items() if any(i.is_full for i in inboxes)}
        for shard in self._shards.values():
            # Two shards could each hold back the partition that the other waits for.
            if any(inbox.is_shared and inbox.is_full for inbox in shard.inboxes):
                full -= {i.partition for i in shard.inboxes if i.is_empty and i.is_behind}
        return full

    def _stand_by(self) -> None:
        """With no shard to run, follow them all, so that a takeover needs no restore."""
        if self._wanted == set() and self._topology.settings.warm_standby:
            try:
                self._standby.poll()
            except CheckpointError as error:  # for the shard's owner to stop on
                raise BrokerError(str(error)) from error
            self._report_ready(not self._standby.obstacle)
        else:
            self._report_ready(self._wanted is not None)
            time.sleep(_POLL_SECONDS)

    def _check_reader_progress(self, awaited: set[Partition], polled: float) -> None:
        """Replace a reader that keeps bringing nothing from a partition that has messages."""
        for partition in awaited:
            self._stalled_seconds[partition] += polled
            if self._stalled_seconds[partition] > self._topology.settings.timeout:
                raise BrokerError(f"nothing comes from {partition}, which has messages")

    def _batches(self, draining: bool) -> Items:
        for shard in self._shards.values():
            while not shard.sink.is_lost and (batch := shard.merge.next_batch(draining)):
                yield batch
                yield from self._snapshot_shares(shard)
                if time.monotonic() >= self._next_refresh:  # so that a backlog shows as it grows
                    self._refresh_ends()
            yield from self._snapshot_shares(shard)

    def _refresh_ends(self) -> None:
        """Look at the topics: have they changed, and where does the input end?"""
        self._look_at_topics()
        for partition, end in self._cluster.ends(self._inboxes).items():
            for inbox in self._inboxes[partition]:
                inbox.ends.append(end)
        for shard in self._shards.values():
            shard.sink.confirm_last_commit()
        if self._on_lag:
            for number, shard in self._shards.items():
                self._on_lag(str(number), sum(inbox.lag for inbox in shard.inboxes))
        if all(shard.sink.commits for shard in self._shards.values()):
            self._pause = _FIRST_PAUSE
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS

    def _look_at_topics(self) -> None:
        self._topology = self._topology.refreshed(self._cluster)
        running = [number for number, shard in self._shards.items() if not shard.sink.is_lost]
        for number in self._with_changed_state(running):
            self._shards[number].sink.lose("its stored state was changed by someone else")

    def _with_changed_state(self, numbers: list[int]) -> list[int]:
        cluster, name = self._cluster, self._topology.topics.state
        if not numbers or not (topic := cluster.describe([name]).get(name)):
            return numbers
        partitions = [self._topology.state(n) for n in numbers if n < topic.partitions]
        starts, ends = cluster.starts(partitions), cluster.ends(partitions, committed=False)
        sinks = {p: self._shards[p.number].sink for p in partitions}
        intact = {p.number for p in sinks if sinks[p].is_state_intact(topic, starts[p], ends[p])}
        return [number for number in numbers if number not in intact]

    def _drained(self) -> Generator[Assigned | Batch | Revoked | None, None, bool]:
        """Return whether all that the topics hold is committed, by this worker or by others."""
        if self._behind():
            return False
        self._refresh_ends()
        if self._outgrown() or self._behind():
            return False
        yield from self._batches(draining=True)
        others = set(range(self._topology.shards)) - self._shards.keys()
        if elsewhere := [p for number in others for p in self._topology.inputs(number)]:
            done = self._cluster.group_offsets(self._topology.job.name)
            if any(done.get(p, -1) < end for p, end in self._cluster.ends(elsewhere).items()):
                time.sleep(_POLL_SECONDS)
                return False
        sinks = [shard.sink for shard in self._shards.values()]
        yield from self._finish()
        return not any(sink.is_lost for sink in sinks)

    def _back_off(self, error: BrokerError, stop: threading.Event) -> Items:
        pause = self._pause * random.uniform(0.5, 1.0)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        logs.warning("retrying", cause=str(error), seconds=round(pause, 2))
        self._report_ready(False)
        self._close_reader()
        yield None
        stop.wait(pause)

    def _report_ready(self, is_ready: bool) -> None:
        if self._on_ready and is_ready != self._is_ready:
            self._on_ready(is_ready)
        self._is_ready = is_ready

    def _close_reader(self) -> None:
        if self._reader:
            self._reader.close()
        self._standby.close()
        self._reader, self._inboxes = None, {}
        self._stalled_seconds.clear()
