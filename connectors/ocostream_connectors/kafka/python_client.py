"""kafka-python as a reader and a writer, with guards around its known defects."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.net.compat import KafkaNetClient

from ocostream.errors import InputError
from ocostream_connectors.kafka import client
from ocostream_connectors.kafka.client import BrokerError, Messages, Partition
from ocostream_connectors.kafka.settings import KafkaSettings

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
        attempt = self._manager._connect

        async def noting_failure(node: Any, connection: Any, *args: Any, **kwargs: Any) -> None:
            await attempt(node, connection, *args, **kwargs)
            failure = connection.init_future.exception
            # The last attempt is cut short by the deadline, and says less than the others.
            if failure and not isinstance(failure, errors.KafkaTimeoutError):
                self.failure = self.failure or failure

        self._manager._connect = noting_failure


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


class _CompactedRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """Reads past the empty control batches that compaction leaves, where the original raises."""

    def _contains_abort_marker(self, batch: Any) -> bool:
        return bool(batch.is_control_batch and any(marker.abort for marker in batch))


class PythonReader:
    def __init__(self, settings: KafkaSettings, offsets: Mapping[Partition, int]) -> None:
        self._positions = {TopicPartition(*p): offset for p, offset in offsets.items()}
        with translated():
            self._consumer = connect(
                KafkaConsumer,
                settings,
                metrics_enabled=False,
                isolation_level="read_committed",
                enable_auto_commit=False,
                auto_offset_reset="none",
                allow_auto_create_topics=False,
                fetch_max_wait_ms=client.FETCH_WAIT_MS,
                retry_backoff_ms=20,
            )
            self._consumer._fetcher.PartitionRecords = _CompactedRecords
            self._consumer.assign(list(self._positions))
            for partition, offset in self._positions.items():
                self._consumer.seek(partition, offset)

    def poll(self, timeout: float, limit: int) -> list[Messages]:
        found = []
        with translated():
            fetched = self._consumer.poll(timeout * 1000, limit)
        for partition, before in self._positions.items():
            position = self._consumer._subscription.assignment[partition].position.offset
            if position > before:
                self._positions[partition] = position
                records = fetched.get(partition, ())
                offsets = [record.offset for record in records]
                stamps = [record.timestamp for record in records]
                keys = [record.key for record in records]
                values = [record.value for record in records]
                found.append(
                    Messages(Partition(*partition), offsets, stamps, keys, values, position)
                )
        return found

    def hold(self, partitions: Collection[Partition]) -> None:
        for partition in self._positions:
            (self._consumer.pause if partition in partitions else self._consumer.resume)(partition)

    def close(self) -> None:
        with suppress(BrokerError):
            within(1, lambda: self._consumer.close(autocommit=False))


class PythonWriter:
    def __init__(self, settings: KafkaSettings, group: str, transactional_id: str | None) -> None:
        self._group = group
        self._timeout = settings.timeout
        self._sent: list[Any] = []
        with translated():
            self._producer = connect(
                KafkaProducer,
                settings,
                metrics_enabled=False,
                transactional_id=transactional_id,
                transaction_timeout_ms=client.TRANSACTION_TIMEOUT_MS,
                compression_type=None if settings.compression == "none" else settings.compression,
                allow_auto_create_topics=False,
                max_block_ms=int(settings.timeout * 1000),
                batch_size=client.SEND_BYTES,
                linger_ms=20,
                retry_backoff_ms=20,
            )
        try:
            if transactional_id:
                # Left alone, a fenced producer takes a new epoch and so fences the rightful one.
                self._producer._transaction_manager._supports_epoch_bump = lambda: False
                within(self._timeout, self._producer.init_transactions)
        except Exception:
            self.close()
            raise

    def begin(self) -> None:
        with translated():
            self._producer.begin_transaction()

    def send(
        self,
        partition: Partition,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
    ) -> None:
        send, (topic, number) = self._producer.send, partition
        with translated():
            pairs = zip(values, keys or [None] * len(values), strict=True)
            self._sent += [send(topic, value, key, None, number) for value, key in pairs]

    def flush(self) -> None:
        # Neither flushing nor committing reports a send that failed, so each is asked.
        sent, self._sent = self._sent, []
        with translated():
            with suppress(errors.KafkaTimeoutError):
                self._producer.flush(self._timeout / 2)
            for future in sent:
                if not future.succeeded():
                    future.get(self._timeout)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        self.flush()
        marks = {TopicPartition(*p): OffsetAndMetadata(o, "", -1) for p, o in offsets.items()}

        def finish() -> None:
            if marks:
                self._producer.send_offsets_to_transaction(marks, self._group)
            self._producer.commit_transaction()

        within(self._timeout, finish)

    def close(self) -> None:
        # `close` flushes first, and leaves its thread running if that fails.
        self._producer._sender.force_close()
        with suppress(errors.KafkaError):
            self._producer.close(timeout=0)
