"""One real broker for the whole test run, started when a test first asks for it."""

import pytest

from tests.kafka.broker import Broker, missing_program


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if program := missing_program():
        pytest.skip(f"a real Kafka broker needs `{program}`")
    with Broker(tmp_path_factory.mktemp("broker"), secure=True) as started:
        yield started
