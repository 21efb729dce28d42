"""Guard against a broker that reports a commit, and leaves it open in a partition (KAFKA-20734).

The next marker from the same producer settles those records, and after a crash that is an abort.
So no transaction may begin until the last one is closed everywhere.
"""

from __future__ import annotations

import time

from ocostream.errors import InputError
from ocostream_connectors.kafka.clients.cluster import Cluster
from ocostream_connectors.kafka.clients.interface import BrokerError, Partition, transactional_id
from ocostream_connectors.kafka.topology import Topology

_PAUSE_SECONDS = 0.01
_DOUBT_SECONDS = 2.0  # a broker that has just lost a partition may answer from an old log


def await_markers(
    cluster: Cluster, topology: Topology, shard: int, written: list[Partition]
) -> None:
    """Return once the shard's last transaction is closed in these partitions."""
    name, ends = transactional_id(topology.job.name, shard), cluster.ends(written, committed=False)
    started = last_in_progress = time.monotonic()
    while unstable := [p for p, stable in cluster.ends(written).items() if stable < ends[p]]:
        transaction = cluster.transaction(name)
        if transaction is None or transaction.state == "Ongoing":  # unknowable, or not ours now
            return
        if transaction.state.startswith("Prepare"):
            last_in_progress = time.monotonic()
            if last_in_progress - started > topology.settings.timeout:
                raise BrokerError(f"the last transaction of {name!r} does not finish")
        elif not (left_open := cluster.open_in(unstable, transaction.producer_id)):
            return  # what is open there belongs to another shard or job
        elif time.monotonic() - last_in_progress > _DOUBT_SECONDS:
            if cluster.transaction(name) != transaction:
                return
            raise InputError(
                f"the broker finished the last transaction of {name!r} but left it open in "
                f"{', '.join(map(str, left_open))} (KAFKA-20734); carrying on could lose it. "
                "Read docs/operations.md before you abort it"
            )
        time.sleep(_PAUSE_SECONDS)
