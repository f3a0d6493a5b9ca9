"""Logging to standard error, without tokens or chat text."""

import logging
import traceback

from sqlalchemy.exc import DBAPIError

from bot import metrics
from bot.errors import UnbraidError
from bot.store.database import cause
from disentangle import ModelError


def log_failure(log: logging.Logger, what: str, error: BaseException) -> None:
    """An unforeseen error's message may quote a payload, so only its kind and place are logged."""
    metrics.FAILURES.labels(log.name).inc()
    if isinstance(error, UnbraidError | ModelError):
        log.error("%s: %s", what, error)
    elif isinstance(error, DBAPIError):
        log.error("%s: the database failed: %s", what, cause(error))
    else:
        log.error(
            "%s: %s at\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        )


def log_as_json() -> None:
    from pythonjsonlogger.json import JsonFormatter

    fields = {"levelname": "level", "name": "logger"}
    for handler in logging.getLogger().handlers:
        handler.setFormatter(JsonFormatter([*fields, "message"], rename_fields=fields, timestamp="time"))
