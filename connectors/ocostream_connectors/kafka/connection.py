"""Connecting with kafka-python, and making its calls fail promptly and say why."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient

from ocostream.errors import InputError
from ocostream_connectors.kafka.client import BrokerError
from ocostream_connectors.kafka.settings import KafkaSettings

_Received = tuple[bytes, Exception | None]

_REFUSALS = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidRecordError,
    errors.PolicyViolationError,
    errors.InvalidReplicationFactorError,
)


def connect(kind: Any, settings: KafkaSettings, **options: Any) -> Any:
    """Return a connected client of this class."""
    security, networks = settings.security, list[_Network]()

    def network(**configs: Any) -> _Network:
        networks.append(_Network(**configs))
        return networks[0]

    with translated():
        try:
            return kind(
                bootstrap_servers=settings.addresses,
                client_id="ocostream",
                bootstrap_timeout_ms=int(settings.timeout * 1000),
                reconnect_backoff_max_ms=1000,
                kafka_client=network,
                security_protocol=security.protocol,
                # A context of our own, because the client's `ssl_crlfile` does not work.
                ssl_context=security.ssl_context() if security.uses_tls else None,
                sasl_mechanism=security.mechanism if security.uses_sasl else None,
                sasl_plain_username=security.username,
                sasl_plain_password=security.password,
                **options,
            )
        except errors.KafkaTimeoutError as error:
            networks[0].close()  # or its thread would live on, one for each try in an outage
            raise networks[0].failure or error from None


class _Network(KafkaNetClient):  # type: ignore[misc]
    """Remembers why connecting failed. To the original, a wrong password is only a timeout."""

    def __init__(self, **configs: Any) -> None:
        super().__init__(**configs)
        self.failure: Exception | None = None
        attempt, build = self._manager._connect, self._manager._build_transport

        async def noting_failure(node: Any, connection: Any, *args: Any, **kwargs: Any) -> None:
            await attempt(node, connection, *args, **kwargs)
            failure = connection.init_future.exception
            if self.failure is None or isinstance(failure, _REFUSALS):
                self.failure = failure

        async def keeping_last_words(*args: Any, **kwargs: Any) -> Any:
            transport = await build(*args, **kwargs)
            transport._sock_recv = partial(_data_before_error, transport._sock_recv)
            return transport

        self._manager._connect, self._manager._build_transport = noting_failure, keeping_last_words


def _data_before_error(receive: Callable[[], _Received]) -> _Received:
    """A broker refuses a login and hangs up. Reading both at once, the client drops the refusal."""
    data, error = receive()
    return data, None if data else error


@contextmanager
def translated() -> Iterator[None]:
    """Sort the client's errors into those that waiting may mend and those it will not."""
    try:
        yield
    except _REFUSALS as error:
        raise InputError(f"Kafka refused: {error}") from error
    except (errors.KafkaError, OSError) as error:
        raise BrokerError(str(error) or type(error).__name__) from error


def within(seconds: float, call: Callable[[], Any]) -> Any:
    """Return what `call` returns, or abandon it. Several of the client's calls never time out."""
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="kafka-call", daemon=True).start()
    with translated():
        try:
            return outcome.result(seconds)
        except TimeoutError:
            raise BrokerError(f"no answer in {seconds:g} s") from None
