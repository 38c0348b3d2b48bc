"""Classifies a failed model request, and decides whether and when to retry it."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

MAX_DELAY = 300.0
"""The longest wait in seconds. If a server asks for more, the request fails instead."""

_TRANSIENT_STATUSES = {408, 409, 425, 429}
_PERMANENT_STATUSES = {501, 505}
_PERMANENT = re.compile(
    r"invalid_request|invalid_argument|bad_?request|authentication|permission|not_found"
    r"|content_filter|insufficient_quota|billing|context[ _](length|size|window)",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|request_too_large"
    r"|maximum (number of tokens|model length|prompt length)",
    re.IGNORECASE,
)
_WINDOW = re.compile(r"(?:length is |size \(|tokens > |tokens allowed \()(\d{3,9})")
_THROTTLED = re.compile(r"rate[ _]limit|resource_exhausted|overloaded", re.IGNORECASE)
_DELAY = re.compile(r"""(?:retryDelay\W+|(?:try again|retry) in )(\d+(?:\.\d+)?) ?(ms|s)""")


class RequestFailure(Exception):
    """One request gave no turn.

    `transient` means that a retry may succeed. `throttled` means that all callers must wait, and
    `delay` is the wait in seconds that the server asked for.
    """

    def __init__(
        self,
        reason: str,
        *,
        transient: bool = False,
        throttled: bool = False,
        delay: float | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(reason)
        self.transient, self.throttled, self.delay, self.status = (
            transient,
            throttled,
            delay,
            status,
        )
        self.overflow = False
        """Whether the conversation is too long for the model."""
        self.window: int | None = None
        """The size of the model's context window in tokens, if the server reported it."""


def from_response(status: int, headers: Mapping[bytes, bytes], body: bytes) -> RequestFailure:
    """Classify an HTTP error. Header names are in lower case."""
    try:
        error = from_json(body)
    except ValueError:
        error = body.decode(errors="replace")
    return from_error(error, status, _header_delay(headers))


def from_error(error: Any, status: int | None = None, delay: float | None = None) -> RequestFailure:
    """Classify an error object. An error inside a stream has no status, so its code is used."""
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") if isinstance(error.get("error"), dict) else error
    fields = error if isinstance(error, dict) else {}
    whole = str(error)
    message = " ".join(str(fields.get("message") or fields.get("error") or whole).split())
    if status is None and re.fullmatch(r"[45]\d\d", str(fields.get("code"))):
        status = int(fields["code"])
    if delay is None and (found := _DELAY.search(whole)):
        delay = float(found[1]) / (1000 if found[2] == "ms" else 1)

    if status == 429:
        transient = "insufficient_quota" not in whole
    elif status is None or status >= 500:
        transient = status not in _PERMANENT_STATUSES and not _PERMANENT.search(whole)
    else:
        transient = status in _TRANSIENT_STATUSES
    throttled = status in (429, 529) or delay is not None or bool(_THROTTLED.search(whole))
    failure = RequestFailure(
        f"HTTP {status}: {message}" if status else message,
        transient=transient,
        throttled=transient and throttled,
        delay=delay,
        status=status,
    )
    if status != 429 and _OVERFLOW.search(whole):
        failure.transient = failure.throttled = False
        failure.overflow = True
        failure.window = int(found[1]) if (found := _WINDOW.search(whole)) else None
    return failure


def backoff(failure: RequestFailure, retry: int, jitter: float) -> float:
    """Return the seconds to wait before retry number `retry` (from 0). `jitter` is in [0, 1]."""
    if failure.delay is not None:
        return failure.delay * (1 + jitter / 4)
    return min(30.0, 0.5 * 2.0 ** min(retry, 8)) * (1 + jitter) / 2


def _header_delay(headers: Mapping[bytes, bytes]) -> float | None:
    for name, unit in ((b"retry-after-ms", 0.001), (b"retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(delay := float(headers[name])):
                return max(0, delay * unit)
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        when = parsedate_to_datetime(headers[b"retry-after"].decode())
        return max(0, when.timestamp() - time.time())
    return None
