"""Structured logs: a fixed event name, and its particulars in the record's `fields`."""

from __future__ import annotations

import logging

_logger = logging.getLogger("ocostream.kafka")


def info(event: str, **fields: object) -> None:
    _logger.info(event, extra={"fields": fields})


def warning(event: str, **fields: object) -> None:
    _logger.warning(event, extra={"fields": fields})
