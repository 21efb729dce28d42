import pytest

from tests.kafka.rig import Rig


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


@pytest.fixture
def rig_for(broker, tmp_path):
    """Make jobs with topics of their own, and stop their workers afterwards."""
    rigs = []

    def make(job, **settings):
        rigs.append(Rig(broker.address, job, tmp_path, **settings))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()
