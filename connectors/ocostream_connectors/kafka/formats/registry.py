"""A client of a Confluent-compatible schema registry."""

from __future__ import annotations

import base64
import http.client
import ssl
import time
import urllib.error
import urllib.request
from typing import TypeVar
from urllib.parse import quote

import msgspec

from ocostream.errors import InputError
from ocostream.schema.rejects import RejectError
from ocostream_connectors.kafka.clients.interface import BrokerError
from ocostream_connectors.kafka.settings import RegistrySettings

_TIMEOUT_SECONDS = 3  # well under a session, as the worker polls nothing meanwhile
_LARGEST_ANSWER = 16 << 20
_NOT_FOUND = (40401, 40402, 40403)  # no such subject, version or schema
# A run of messages with one wrong id asks once, yet a schema that is registered later is found.
_ABSENT_SECONDS, _MOST_ABSENT = 5.0, 1000

Answer = TypeVar("Answer")


class Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class Registered(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[Reference] | None = None


class _Failure(msgspec.Struct):
    error_code: int


class Registry:
    """Raises `BrokerError` while the registry cannot answer, so that no message is rejected."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._absent: dict[str, float] = {}
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise InputError(f"cannot load `ca_file` of [kafka.registry]: {error}") from error
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as before Python 3.13

    def schema(self, number: int) -> Registered:
        return self._get(f"schemas/ids/{number}", Registered)

    def referenced(self, reference: Reference) -> Registered:
        subject = quote(reference.subject, safe="")
        return self._get(f"subjects/{subject}/versions/{reference.version}", Registered)

    def check(self) -> None:
        """Raise `InputError` unless the registry answers, and takes the credentials."""
        try:
            self._get("schemas/types", list)
        except BrokerError as error:
            raise InputError(str(error)) from None

    def _get(self, path: str, kind: type[Answer]) -> Answer:
        settings = self._settings
        if time.monotonic() < self._absent.get(path, 0.0):
            raise _unknown(path)
        request = urllib.request.Request(f"{settings.url.rstrip('/')}/{path}")
        if settings.username:
            secret = base64.b64encode(f"{settings.username}:{settings.password}".encode())
            request.add_unredirected_header("Authorization", f"Basic {secret.decode()}")
        try:
            with urllib.request.urlopen(request, None, _TIMEOUT_SECONDS, context=self._tls) as got:
                return msgspec.json.decode(got.read(_LARGEST_ANSWER), type=kind)
        except urllib.error.HTTPError as error:
            with error:
                raise self._refusal(error, path) from None
        except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
            cause = getattr(error, "reason", error)
            raise BrokerError(f"no answer from the registry at {settings.url}: {cause}") from None

    def _refusal(self, error: urllib.error.HTTPError, path: str) -> Exception:
        message = f"the registry at {self._settings.url} answered {error.code} for /{path}"
        if error.code in (401, 403):
            return InputError(f"{message}; check `username` and `password` under [kafka.registry]")
        try:
            code = msgspec.json.decode(error.read(_LARGEST_ANSWER), type=_Failure).error_code
        except (OSError, http.client.HTTPException, msgspec.DecodeError):
            code = None  # a proxy's 404 says nothing of the schema
        if code in _NOT_FOUND:
            if len(self._absent) >= _MOST_ABSENT:
                self._absent.clear()
            self._absent[path] = time.monotonic() + _ABSENT_SECONDS
            return _unknown(path)
        return BrokerError(message)


def _unknown(path: str) -> RejectError:
    return RejectError("unknown_schema", f"the registry has no /{path}")
