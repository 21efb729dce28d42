"""Structured logs: a fixed event name, and its particulars as the record's extras."""

from __future__ import annotations

import logging

_logger = logging.getLogger(__package__)


def info(event: str, **fields: object) -> None:
    _logger.info(event, extra=fields)


def warning(event: str, **fields: object) -> None:
    _logger.warning(event, extra=fields)
