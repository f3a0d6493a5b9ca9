"""Logging to standard error, without tokens or chat text."""

import logging
import traceback

from sqlalchemy.exc import DBAPIError

from bot.errors import UnbraidError


def log_failure(log: logging.Logger, what: str, error: BaseException) -> None:
    """An unforeseen error's message may quote a payload, so only its kind and place are logged."""
    if isinstance(error, UnbraidError):
        log.error("%s: %s", what, error)
    elif isinstance(error, DBAPIError):
        log.error("%s: the database failed: %s", what, error.orig)
    else:
        log.error(
            "%s: %s at\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        )
