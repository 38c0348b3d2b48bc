"""Following the events of tasks."""

import callboard
from callboard.sdk import Flow
from callboard.testing import script


class AskThenAnswer(Flow):
    async def forward(self, task, ctx):
        await ctx.ask("Ready?")
        return await ctx.react(task)


async def test_slow_watchers_get_all_the_text_of_many_tasks_that_have_ended(tmp_path):
    reply = "one two three four"
    model = script(tmp_path / "model.json", reply)
    async with callboard.open_runtime() as runtime:
        tasks = [await runtime.start("Count.", flow=AskThenAnswer, model=model) for _ in range(40)]
        streams = [task.events() for task in tasks]
        for task, events in zip(tasks, streams, strict=True):
            while (await anext(events))["type"] != "question":
                pass
            await task.answer("yes")
            assert (await task.wait()).answer == reply
        for events in streams:
            assert "".join([e["text"] async for e in events if e["type"] == "text"]) == reply
