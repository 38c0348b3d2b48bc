"""Following one message's task to its end: its events, its questions, and Ctrl-C."""

import math
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import trio

from callboard_actors.protocol.events import (
    QuestionEvent,
    ResultEvent,
    TaskInfo,
)

from ...client.task import Task, result_event
from ...supervisor.messages import WrongRequest
from ..display.events import Display
from .reading import InputInterrupted
from .state import Chat


class Unfinished(Exception):
    """The task cannot go on here, and later messages would wait behind it. It can be resumed."""

    def __init__(self, result: ResultEvent) -> None:
        self.result = result


async def follow(chat: Chat, task: Task, activity: str = "Working") -> ResultEvent:
    """The task's `result` event. Raises `Unfinished`."""
    return await _Turn(chat, task, chat.view.turn(activity)).run()


class _Turn:
    def __init__(self, chat: Chat, task: Task, display: Display) -> None:
        self._chat, self._task, self._display = chat, task, display
        self._ask_later, self._questions = trio.open_memory_channel[QuestionEvent](math.inf)
        self._open: dict[str, trio.CancelScope] = {}
        self._result: ResultEvent | None = None
        self._stopped = False

    async def run(self) -> ResultEvent:
        async with self._display.open(), trio.open_nursery() as nursery:
            nursery.start_soon(self._ask_all, nursery.cancel_scope)
            if self._chat.interrupts:
                nursery.start_soon(self._stop_on, self._chat.interrupts)
            await self._watch()
            nursery.cancel_scope.cancel()
        if self._stopped:  # Its background tasks are over, and later messages wait behind it.
            await self._task.cancel()
            return result_event(await self._task.wait())
        assert self._result is not None
        if self._result["status"] in ("pending", "waiting"):
            raise Unfinished(self._result)
        return self._result

    async def _watch(self) -> None:
        async with aclosing(self._task.events()) as events:
            async for event in events:
                if event["type"] == "result":
                    self._result = event
                    return
                self._display.show(event)
                if event["type"] == "question":
                    self._open[event["task"]] = trio.CancelScope()
                    self._ask_later.send_nowait(event)
                elif event["type"] == "finished" and event["task"] in self._open:
                    self._open[event["task"]].cancel()  # Answered elsewhere, or cancelled.

    async def _stop_on(self, interrupts: AsyncIterator[object]) -> None:
        """The first Ctrl-C spares background tasks, and the second does not."""
        await anext(interrupts)
        if any(call.get("background") for call in await self._unfinished_calls()):
            self._stopped = True
            await self._task.stop()
            self._display.say("Background tasks go on. Ctrl-C again cancels them.")
            for call in await self._unfinished_calls():
                if not call.get("background"):
                    with suppress(WrongRequest):  # A step has ended with the stop.
                        await self._chat.runtime.task(call["id"]).cancel()
            await anext(interrupts)
        await self._task.cancel()

    async def _unfinished_calls(self) -> list[TaskInfo]:
        calls = (await self._task.show())["children"]
        return [call for call in calls if call["status"] in ("pending", "running", "waiting")]

    async def _ask_all(self, turn: trio.CancelScope) -> None:
        try:
            async for question in self._questions:
                with self._open[question["task"]]:
                    await self._ask(question)
        except InputInterrupted:
            await self._task.cancel()
        except EOFError:
            self._result = result_event(await self._task.wait(unattended=True))
            turn.cancel()

    async def _ask(self, question: QuestionEvent) -> None:
        reader, view = self._chat.reader, self._chat.view
        asked = self._chat.runtime.task(question["task"])
        if (await asked.show())["status"] != "waiting":
            return  # An "always" has answered it meanwhile.
        with self._display.paused():
            reader.discard_typed()
            view.ask(question)
            while True:
                typed = await reader.answer(question)
                if not reader.at_terminal:
                    view.heard(typed)
                try:
                    await asked.answer(typed)
                    return
                except WrongRequest as error:
                    if (await asked.show())["status"] != "waiting":
                        return
                    view.refuse([{"code": "answer_invalid", "message": str(error)}])
                    if not reader.at_terminal:  # The lines after it are not answers either.
                        raise EOFError from None
