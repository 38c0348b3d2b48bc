"""The type parameter of `Ref` and `Actor`, under mypy and at run time."""

import re

import pytest

import callboard
from callboard import Actor, Message, Ref, handler

SAMPLE = """\
from typing import Any, assert_type

from callboard import Actor, Message, Ref, Runtime

class Add(Message[int]): ...
class AddTwice(Add): ...
class Reset(Message[None]): ...
class Other(Message[int]): ...

class Plain(Actor): ...

class Counter(Actor[Add | Reset]):
    async def on_start(self) -> None:
        assert_type(self.ref, Ref[Add | Reset])
        assert_type(await self.spawn(Plain), Ref[Any])

async def use(runtime: Runtime, untyped: Ref) -> None:
    counter = await runtime.spawn(Counter)
    assert_type(counter, Ref[Add | Reset])
    assert_type(await runtime.service("counter", Counter), Ref[Add | Reset])
    assert_type(await counter.ask(Add()), int)
    assert_type(await counter.ask(AddTwice()), int)
    await counter.tell(Reset())
    await counter.ask(Other())  # rejected
    await counter.tell(Other())  # rejected
    narrower: Ref[Add] = counter
    wider: Ref[Add | Other] = counter  # rejected

    assert_type(await runtime.spawn("module:Class"), Ref[Any])
    assert_type(await (await runtime.spawn(Plain)).ask(Other()), int)
    assert_type(await untyped.ask(Other()), int)
    await untyped.ask("add")  # rejected
"""


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_mypy_checks_the_messages_and_infers_the_replies(pytestconfig, monkeypatch, tmp_path):
    from mypy import api  # The environment of the minimum versions has no mypy.

    monkeypatch.chdir(pytestconfig.rootpath)
    (sample := tmp_path / "sample.py").write_text(SAMPLE)
    report, _, _ = api.run([str(sample)])
    rejected = [n for n, line in enumerate(SAMPLE.splitlines(), 1) if line.endswith("# rejected")]
    assert [int(n) for n in re.findall(r"sample\.py:(\d+): error", report)] == rejected, report


class Add(Message[int]):
    amount: int


class Adder(Actor[Add]):
    @handler
    async def add(self, message: Add) -> int:
        return message.amount + 1


class Forward(Message[list[int]]):
    by_message: Ref[Add]
    by_actor: Ref[Adder]
    plain: Ref


class Forwarder(Actor):
    @handler
    async def forward(self, message: Forward) -> list[int]:
        return [await ref.ask(Add(amount=1)) for _, ref in message]


async def test_a_field_holds_a_ref_whatever_its_parameter():
    async with callboard.open_runtime() as runtime:
        adder, forwarder = await runtime.spawn(Adder), await runtime.spawn(Forwarder)
        message = Forward(by_message=adder, by_actor=adder, plain=adder)
        assert await forwarder.ask(message) == [2, 2, 2]
