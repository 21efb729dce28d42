"""SASL over TLS, and secrets that stay secret."""

import logging
import time

import pytest
from kafka.net.transport import KafkaSSLTransport

from ocostream.errors import InputError
from ocostream_connectors.kafka import KafkaSettings, Security
from ocostream_connectors.kafka.cluster import Cluster
from tests.kafka.broker import HOST, PASSWORD, USER, free_port
from tests.kafka.rig import PLAIN, clicks, messages


def secured(broker, **changes):
    login = {"username": USER, "password": PASSWORD, "ca_file": str(broker.certificate)}
    security = Security(protocol="SASL_SSL", **{**login, **changes})
    return {"brokers": broker.secure_address, "security": security}


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_the_service_runs_over_sasl_and_tls(rig_for, broker, client, mechanism, caplog):
    caplog.set_level(logging.INFO)
    rig = rig_for(PLAIN, client=client, **secured(broker, mechanism=mechanism))
    rig.produce(batches := messages(PLAIN, clicks(100)))
    rig.serve()
    rig.assert_equals_backtest(batches)
    logged = str([vars(record) for record in caplog.records])
    assert "shard_assigned" in logged
    assert PASSWORD not in logged + repr(rig.settings)
    assert not any(PASSWORD.encode() in m.value() for m in rig.read(rig.topics.state))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"password": "not-the-password"}, "Authentication failed"),
        ({"password": "not-the-password", "mechanism": "SCRAM-SHA-512"}, "Authentication failed"),
        ({"ca_file": None}, "certificate verify failed"),
    ],
)
def test_a_wrong_password_or_an_unknown_certificate_is_named(rig_for, broker, changes, cause):
    rig = rig_for(PLAIN, timeout=3.0, **secured(broker, **changes))
    with pytest.raises(InputError, match=cause) as raised:
        rig.serve()
    assert rig.settings.security.password not in str(raised.value)


def test_a_refusal_that_is_read_together_with_the_hang_up_is_named(rig_for, broker, monkeypatch):
    rig, receive = rig_for(PLAIN, **secured(broker, password="wrong")), KafkaSSLTransport._sock_recv

    def late(transport):
        time.sleep(0.4)  # the broker holds a refusal back for 0.1 s
        return receive(transport)

    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", late)
    with pytest.raises(InputError, match="Authentication failed"):
        rig.serve()


def test_an_unreachable_broker_is_one_clear_line():
    address = f"{HOST}:{free_port()}"
    settings = KafkaSettings(address, "events", timeout=1)
    with (
        pytest.raises(InputError, match=f"^cannot reach Kafka at {address} .*$"),
        Cluster(settings),
    ):
        pass
