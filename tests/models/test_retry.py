"""Classifying failed requests, and the delay before a retry."""

import time
from email.utils import formatdate

import pytest

from callboard_actors.models.retry import RequestFailure, backoff, from_error, from_response


@pytest.mark.parametrize(
    ("headers", "body", "delay"),
    [
        ({b"retry-after": b"7"}, b"", 7),
        ({b"retry-after": b"7", b"retry-after-ms": b"250"}, b"", 0.25),
        ({b"retry-after": b"nan"}, b"\xff", None),
        ({}, b'[{"error": {"details": [{"retryDelay": "41s"}]}}]', 41),
        ({}, b'{"error": {"message": "Please try again in 20ms."}}', 0.02),
    ],
)
def test_the_servers_delay_is_found_wherever_it_is(headers, body, delay):
    failure = from_response(429, headers, body)
    assert (failure.delay, failure.transient, failure.throttled) == (delay, True, True)


def test_a_delay_may_be_a_date():
    date = formatdate(time.time() + 10_000, usegmt=True).encode()
    assert 9000 < from_response(503, {b"retry-after": date}, b"").delay <= 10_000


def test_a_spent_quota_is_not_retried():
    assert not from_error({"error": {"code": "insufficient_quota"}}, 429).transient


def test_backoff_grows_is_jittered_and_never_undercuts_the_server():
    assert [backoff(RequestFailure(""), n, 1) for n in (0, 1, 2, 5000)] == [0.5, 1, 2, 30]
    assert backoff(RequestFailure(""), 1, 0) == 0.5
    assert [backoff(RequestFailure("", delay=8), 0, jitter) for jitter in (0, 1)] == [8, 10]
