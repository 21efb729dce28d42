"""A click job that release 0.2 stored in mid-stream, with `hold_back` at its default of false."""

from pathlib import Path

from ocostream.stream import Task
from tests.stream.rig import HOUR, joining
from tests.stream.traffic import Traffic, steady

PATH = Path(__file__).parent / "format2" / "clicks_task.ckpt"  # kept compressed, with xz
WAIT, STORED_AT = 600, 12 * HOUR


def job():
    return joining(wait=WAIT, on_timeout=False)


def traffic():
    return Traffic(steady(STORED_AT + 4 * WAIT, 2))


if __name__ == "__main__":  # under that release only
    traffic().run(Task(job()), HOUR, stop=STORED_AT)[0].save(PATH)
