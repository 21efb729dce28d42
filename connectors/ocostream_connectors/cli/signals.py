"""Turn SIGTERM and Ctrl-C into a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_request() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second one ends the process at once."""
    stop = threading.Event()

    def request(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # The interrupted thread may be holding the event's lock.
        threading.Thread(target=stop.set).start()

    before = {number: signal.signal(number, request) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
