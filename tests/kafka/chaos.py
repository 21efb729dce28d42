"""Failures dealt to real worker processes. The tests run these small, the benchmarks large."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from ocostream_connectors.kafka.clients.interface import Partition
from tests.kafka.rig import wait_for


def said(worker, event):
    return worker.log.read_text().count(f'"{event}"')


def kill_repeatedly(rig, batches, kills, seed):
    """Kill the worker at random moments while it has work, then let one finish.

    Return how many input offsets were committed at each kill.
    """
    moments, progress = random.Random(seed), []
    share = -(-len(batches) // (kills + 1))
    rig.produce()
    for life in range(kills):
        worker = rig.start()
        wait_for(lambda worker=worker: said(worker, "shard_assigned"))
        rows = batches[life * share : (life + 1) * share]
        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(rig.produce, rows, rate=sum(len(b.rows) for b in rows) / 1.5)
            if life % 4 != 3:  # every fourth kill may come before the worker's first commit
                wait_for(lambda: rig.committed() > sum(progress[-1:]))
            time.sleep(moments.uniform(0, 0.5))
            worker.kill()
            assert worker.wait() == -signal.SIGKILL, worker.log.read_text()
            feeding.result()
        progress.append(rig.committed())
    rig.produce(batches[kills * share :])
    last = rig.start("--until-idle")
    assert last.wait() == 0, last.log.read_text()
    return progress


def join_die_freeze_and_restart(rig, broker, batches):
    """Put a keyed job through every kind of failure, each while messages are flowing."""
    share = -(-len(batches) // 6)
    portions = (batches[start : start + share] for start in range(0, 6 * share, share))

    def during_traffic(action):
        rows, before = next(portions), rig.committed()
        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(rig.produce, rows, rate=sum(len(b.rows) for b in rows) / 2)
            wait_for(lambda: rig.committed() > before)
            action()
            feeding.result()

    def caught_up():
        inputs = [Partition(rig.topics.events, p) for p in range(rig.settings.partitions)]
        return rig.committed() == sum(rig.cluster.ends(inputs).values())

    rig.produce()
    first = rig.start()
    wait_for(lambda: said(first, "shard_assigned") >= rig.settings.partitions)
    second, third = rig.start(), rig.start()
    during_traffic(lambda: wait_for(lambda: said(second, "shard_assigned")))
    wait_for(lambda: said(third, "shard_assigned"))
    during_traffic(first.kill)
    wait_for(caught_up)

    during_traffic(lambda: second.send_signal(signal.SIGSTOP))
    wait_for(caught_up)  # which takes the third worker running every shard
    taken = said(second, "shard_assigned")
    during_traffic(lambda: second.send_signal(signal.SIGCONT))
    wait_for(lambda: said(second, "shard_assigned") > taken)

    during_traffic(lambda: None)
    broker.stop()
    broker.start()
    wait_for(rig.committed)
    rig.produce(next(portions))
    wait_for(caught_up)
    for worker in (second, third):
        worker.terminate()
        assert worker.wait() == 0, worker.log.read_text()
