"""Spinning, against a clock that the test controls."""

import socket

import pytest

from callboard_bus import spin


@pytest.fixture
def yields(monkeypatch):
    """A function that counts how often a spinner gives up its core before the loop sleeps."""
    ours, theirs = socket.socketpair()
    spinner, now, calls = spin.Spinner(ours.fileno()), [1.0], []
    monkeypatch.setattr(spin, "perf_counter", lambda: now[0])

    def run(*, expecting=True, timeout=1.0, delay=40e-6, readable=False):
        def give_up_core():
            calls.append(None)
            now[0] += delay

        monkeypatch.setattr(spin.os, "sched_yield", give_up_core)
        calls.clear()
        if readable:
            theirs.send(b"x")
        if expecting:
            spinner.expect_frame()
        spinner.before_io_wait(timeout)
        return len(calls)

    with ours, theirs:
        yield run


def test_it_spins_briefly_and_only_when_a_frame_is_expected(yields):
    assert [yields(expecting=False), yields(), yields(expecting=False)] == [0, 4, 0]


def test_it_does_not_spin_while_there_is_work(yields):
    assert [yields(timeout=0), yields(readable=True)] == [0, 0]


def test_it_backs_off_when_the_core_is_wanted(yields):
    assert [yields(delay=0.002), yields()] == [1, 0]
