"""Paired timing, and the Markdown tables that the speed benchmarks print."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence

Contender = Callable[[], Callable[[], object]]


def paired_cpu_seconds(contenders: dict[str, Contender], rounds: int = 5) -> dict[str, float]:
    """Run all in turn, several times, and return each one's median CPU time.

    A contender sets itself up, untimed, and returns what is to be timed.
    """
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, prepare in contenders.items():
            run = prepare()
            start = time.process_time()
            run()
            seconds[name].append(time.process_time() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def print_table(headers: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    for cells in (headers, ["---"] * len(headers), *lines):
        texts = (f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("|", " | ".join(texts), "|", flush=True)
    print()
