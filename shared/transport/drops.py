"""Counting what a live process throws away."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from pydantic import ValidationError

from crossfix.shared.site.schema import explain

log = logging.getLogger(__name__)

LOG_INTERVAL_S = 30.0

Parsed = TypeVar("Parsed")


class BadMessageError(ValueError):
    """A message that cannot be used. `cause` is the counter that it goes under."""

    def __init__(self, reason: str, cause: str = "malformed") -> None:
        super().__init__(reason)
        self.cause = cause


class RetainedError(BadMessageError):
    """A message about the present, which the broker may have kept for any time."""

    def __init__(self) -> None:
        super().__init__("it was retained by the broker, so its age is unknown", "stale")


def parse_json(validate: Callable[[bytes], Parsed], payload: bytes) -> Parsed:
    """Read a payload with one of pydantic's JSON validators, or raise BadMessageError."""
    try:
        return validate(payload)
    except ValidationError as error:
        raise BadMessageError(explain(error)) from error


class Drops:
    """Counts by cause. Causes are fixed words, never text from outside."""

    def __init__(self, *, logged: bool = True) -> None:
        self._logged = logged
        self.counts: Counter[str] = Counter()
        #: The latest reason given for each cause.
        self.reasons: dict[str, str] = {}
        self._logged_s: dict[str, float] = {}

    def count(self, cause: str, number: int = 1, reason: str | None = None) -> None:
        """Count, and log the reason unless this cause was logged a moment ago."""
        if not number:
            return
        self.counts[cause] += number
        if reason is None:
            return
        self.reasons[cause] = reason = "".join(c if c.isprintable() else "?" for c in reason[:400])
        if self._logged and (now_s := time.monotonic()) >= self._logged_s.get(cause, -LOG_INTERVAL_S) + LOG_INTERVAL_S:
            self._logged_s[cause] = now_s
            log.warning("%s (%s: %d dropped so far)", reason, cause, self.counts[cause])

    def refuse(self, topic: str, error: BadMessageError) -> None:
        """Count a bad message."""
        self.count(error.cause, reason=f"refused a message on {topic}: {error}")
