"""Follows the task of one message: shows its events, asks its questions, and handles Ctrl-C."""

import math
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import trio

from callboard_actors.protocol.events import QuestionEvent, ResultEvent, TaskInfo

from ...client.task import Task, result_event
from ...supervisor.messages import WrongRequest
from ..display.events import Display
from .readers import InputInterrupted
from .state import Chat


class TurnUnfinished(Exception):
    """Raised if the task cannot continue here and would block later messages. It is resumable."""

    def __init__(self, result: ResultEvent) -> None:
        self.result = result


async def follow(chat: Chat, task: Task, activity: str = "Working") -> ResultEvent:
    """Follow the task to its end, and return its `result` event. Raises `TurnUnfinished`."""
    return await _Turn(chat, task, chat.view.start_turn(activity)).run()


class _Turn:
    """The state that is shared while one task is followed."""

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
        if self._stopped:  # Its background tasks have ended, and it would block later messages.
            await self._task.cancel()
            return result_event(await self._task.wait())
        assert self._result is not None
        if self._result["status"] in ("pending", "waiting"):
            raise TurnUnfinished(self._result)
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
                    self._open[event["task"]].cancel()  # It was answered elsewhere, or cancelled.

    async def _stop_on(self, interrupts: AsyncIterator[object]) -> None:
        """Handle Ctrl-C. The first lets background tasks continue, and the second cancels them."""
        await anext(interrupts)
        if any(call.get("background") for call in await self._unfinished_calls()):
            self._stopped = True
            await self._task.stop()
            self._display.notify("Background tasks go on. Ctrl-C again cancels them.")
            for call in await self._unfinished_calls():
                if not call.get("background"):
                    with suppress(WrongRequest):  # The stop has already ended a step.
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
            return  # The answer "always" to an earlier approval has already answered this one.
        with self._display.paused():
            reader.discard_typed()
            view.show_question(question)
            while True:
                typed = await reader.answer(question)
                if not reader.at_terminal:
                    view.echo(typed)
                try:
                    await asked.answer(typed)
                    return
                except WrongRequest as error:
                    if (await asked.show())["status"] != "waiting":
                        return
                    view.show_errors([{"code": "answer_invalid", "message": str(error)}])
                    if not reader.at_terminal:  # The next piped lines are not answers either.
                        raise EOFError from None
