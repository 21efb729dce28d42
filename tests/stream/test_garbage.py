"""A batch is freed as soon as it is done, with no wait for the collector of cycles."""

import gc

import numpy as np
import pyarrow as pa

from ocostream.stream import Columns, Job, Task


def test_a_task_leaves_no_column_in_a_cycle():
    def held_after_a_batch():
        amounts = pa.array(np.arange(2000.0).tolist())
        user = pa.StructArray.from_arrays([amounts], ["age"])
        task.process(pa.record_batch({"amount": amounts, "user": user, "y": [True, False] * 1000}))
        del amounts, user
        return pa.total_allocated_bytes()

    task = Task(Job(columns=Columns("y")))
    held_after_a_batch()
    gc.disable()
    try:
        held = [held_after_a_batch() for _ in range(10)]
    finally:
        gc.enable()
    assert held[-1] - held[0] < 8 * 2000 * 5
