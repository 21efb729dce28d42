"""The config's [kafka] section."""

from __future__ import annotations

import re
import ssl
from typing import Literal, NamedTuple

import msgspec

from ocostream.errors import InputError

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
_ADDRESS = re.compile(r"(\[[^\s\]]+\]|[^\s:/@]+):(\d{1,5})")
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
_TOKEN_URL = re.compile(r"https://[^\s@]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/\S*)?")
_EXTENSIONS = re.compile(r"[A-Za-z]+=[^\s,]+(,[A-Za-z]+=[^\s,]+)*")


class _Secrets(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"

    def __rich_repr__(self) -> tuple[()]:  # type: ignore[override]
        return ()


class Security(_Secrets, frozen=True):
    """TLS and SASL. Its repr shows none of them, so that no log or traceback can."""

    protocol: str = "PLAINTEXT"
    mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password: str | None = None
    crl_file: str | None = None
    token_url: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    scope: str | None = None
    extensions: str | None = None

    def __post_init__(self) -> None:
        for name, known in (("protocol", _PROTOCOLS), ("mechanism", _MECHANISMS)):
            msgspec.structs.force_setattr(self, name, getattr(self, name).upper())
            if getattr(self, name) not in known:
                raise InputError(f"`{name}` is one of {', '.join(known)}")
        self._check_oauth()
        if self.uses_sasl and not self.uses_oauth and not (self.username and self.password):
            raise InputError(f"{self.protocol} needs `username` and `password`")
        if not self.uses_sasl and (self.username or self.password):
            raise InputError('`username` and `password` need a protocol such as "SASL_SSL"')
        if not self.uses_tls and (self.ca_file or self.cert_file or self.crl_file):
            raise InputError('certificates need the protocol "SSL" or "SASL_SSL"')

    def _check_oauth(self) -> None:
        needed = (self.token_url, self.client_id, self.client_secret)
        if not self.uses_oauth:
            if any((*needed, self.scope, self.extensions)):
                raise InputError('OAuth needs mechanism = "OAUTHBEARER" and a SASL `protocol`')
        elif not all(needed):
            raise InputError("OAUTHBEARER needs `token_url`, `client_id` and `client_secret`")
        elif not _TOKEN_URL.fullmatch(str(self.token_url)):
            raise InputError("`token_url` must start with https://, unless it is on this machine")
        elif self.extensions and not _EXTENSIONS.fullmatch(self.extensions):
            raise InputError('`extensions` is a list such as "logicalCluster=a,identityPoolId=b"')

    @property
    def uses_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.protocol.startswith("SASL")

    @property
    def uses_oauth(self) -> bool:
        return self.uses_sasl and self.mechanism == "OAUTHBEARER"

    def ssl_context(self, for_broker: bool = True) -> ssl.SSLContext:
        """Return a context that checks the server's certificate and name."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            # Python 3.13 adds VERIFY_X509_STRICT, which refuses what `openssl req -x509` makes.
            context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
            if not for_broker:  # a token server may have a public certificate or a private one
                context.load_default_certs()
                return context
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, self.key_password or "")
            if self.crl_file:
                context.load_verify_locations(self.crl_file)
                context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        except OSError as error:
            raise InputError(f"cannot load the files named in [kafka.security]: {error}") from error
        return context


class RegistrySettings(_Secrets, frozen=True):
    """A Confluent-compatible schema registry. Its repr shows nothing, as `Security`'s."""

    url: str
    username: str | None = None
    password: str | None = None
    ca_file: str | None = None

    def __post_init__(self) -> None:
        if "@" in self.url:  # messages show the address
            raise InputError("give credentials as `username` and `password`, and not in `url`")
        if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[!-~]*)?", self.url, re.ASCII):
            raise InputError('`url` is one address such as "https://registry:8081"')
        if bool(self.username) != bool(self.password):
            raise InputError("`username` and `password` go together")


class Topics(NamedTuple):
    """A job's topics, with the defaults filled in."""

    events: str
    labels: str
    predictions: str
    rejects: str
    state: str

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.events, self.labels)))

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.predictions, self.rejects, self.state


class KafkaSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where a job's messages are, and how to reach them. Times are in seconds."""

    brokers: str | tuple[str, ...]
    events: str
    labels: str | None = None
    predictions: str | None = None
    rejects: str | None = None
    state: str | None = None
    format: Literal["json", "arrow", "avro", "protobuf"] = "json"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "lz4"
    partitions: int = 1
    commit_interval: float = 0.1
    session_timeout: float = 10.0
    merge_wait: float = 1.0
    timeout: float = 10.0
    security: Security = Security()
    warm_standby: bool = True
    registry: RegistrySettings | None = None
    descriptors: str | None = None
    message: str | None = None
    label_message: str | None = None

    def __post_init__(self) -> None:
        matches = [_ADDRESS.fullmatch(address) for address in self.addresses]
        if not matches or not all(match and 0 < int(match[2]) < 65536 for match in matches):
            raise InputError('`brokers` is a list of host:port, such as "kafka1:9092,kafka2:9092"')
        self._check_format()
        if self.partitions < 1:
            raise InputError("`partitions` must be at least 1")
        ranges = {"commit_interval": (0, 30), "session_timeout": (1, 300)}
        for name, (low, high) in {**ranges, "merge_wait": (0, 3600), "timeout": (1, 300)}.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"`{name}` must be from {low} to {high} seconds")

    def _check_format(self) -> None:
        if self.format == "avro" and not self.registry:
            raise InputError('format = "avro" needs `url` under [kafka.registry]')
        if self.format == "protobuf" and not (self.descriptors and self.message):
            raise InputError('format = "protobuf" needs `descriptors` and `message`')
        if self.format != "protobuf" and (self.descriptors or self.message or self.label_message):
            raise InputError('`descriptors` and `message` go with format = "protobuf"')
        if self.label_message and self.labels in (None, self.events):
            raise InputError("`label_message` needs a topic of its own for `labels`")

    @property
    def addresses(self) -> list[str]:
        listed = self.brokers.split(",") if isinstance(self.brokers, str) else self.brokers
        return [address.strip() for address in listed if address.strip()]

    def topics(self, name: str) -> Topics:
        """Return the topics of the job called `name`."""
        topics = Topics(
            events=self.events,
            labels=self.labels or self.events,
            predictions=self.predictions or f"{name}-predictions",
            rejects=self.rejects or f"{name}-rejects",
            state=self.state or f"{name}-state",
        )
        for role, topic in topics._asdict().items():
            if not _TOPIC_NAME.fullmatch(topic):
                raise InputError(
                    f"the {role} topic cannot be called {topic!r}: "
                    "Kafka allows letters, digits, '.', '_' and '-'"
                )
        names = [*topics.inputs, *topics.outputs]
        if shared := [topic for topic in names if names.count(topic) > 1]:
            raise InputError(f"topic {shared[0]!r} has two roles; only events and labels may share")
        return topics
