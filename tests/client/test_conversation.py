"""Conversations, from Python."""

import json

import pytest
import trio

import callboard
from tests.flows.lab import call, open_lab, said, shared, system, turns


def join_user_messages(body):
    return " ".join(each["content"] for each in body["messages"] if each["role"] == "user")


@shared
async def test_keys_keep_conversations_apart_and_messages_in_order(lab):
    async def talk(key):
        conversation = await lab.runtime.open_conversation(key, instructions=f"You are {key}.")
        tasks = [await conversation.start(f"{key}{n}") for n in range(3)]
        assert (await tasks[-1].wait()).answer == f"{key}0 {key}1 {key}2"

    lab.model(join_user_messages)
    async with trio.open_nursery() as nursery:
        for key in "abcdef":
            nursery.start_soon(talk, key)
    history = await (await lab.runtime.open_conversation("a")).history()
    assert [each["role"] for each in history] == ["user", "assistant"] * 3
    assert history[-1]["content"] == "a0 a1 a2"


@shared
async def test_a_change_of_plugins_holds_for_later_messages(lab):
    conversation = await lab.runtime.open_conversation(**lab.options)
    await conversation.send("a")
    await conversation.change(remove=["staff"])
    with pytest.raises(callboard.ResolutionError):
        await conversation.change(add=["nothing"])
    await conversation.send("b")
    assert ['"double"' in json.dumps(each["tools"]) for each in lab.requests] == [True, False]


@shared
async def test_a_conversation_goes_on_after_a_message_is_cancelled_in_a_call(lab):
    lab.model(
        lambda body: (
            call("ask_user", question="?") if said(body) == "a" else join_user_messages(body)
        )
    )
    conversation = await lab.runtime.open_conversation(**lab.options)
    await lab.runtime.task((await conversation.send("a")).task).cancel()
    assert (await conversation.send("b")).answer == "a b"
    assert [each["role"] for each in await conversation.history()][1:3] == ["assistant", "tool"]


async def test_a_conversation_and_a_question_wait_for_another_runtime(home, tmp_path):
    def model(body):
        if said(body) == "ask":
            return call("ask_user", question="Name?")
        return f"{said(body)} {turns(body)} {'You are Ann.' in system(body)}"

    async with open_lab(home, tmp_path) as lab:
        lab.model(model)
        ann = await lab.runtime.open_conversation(key="ann", instructions="You are Ann.")
        await ann.send("hello")
        waiting = await lab.run("ask", limits={"seconds": 1000})
    async with open_lab(home, tmp_path) as lab:
        lab.model(model)
        ann = await lab.runtime.open_conversation(key="ann")
        assert (await ann.send("again")).answer == "again 1 True"
        assert await lab.runtime.task(waiting.task).answer("Bob") == waiting.task
        assert (await lab.resume(waiting)).answer == "Bob 1 False"
