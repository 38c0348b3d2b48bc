from pydantic import BaseModel

from callboard.sdk import Flow


class Scene(Flow):
    """Leave a trace, ask, and wait for a cue."""

    id = "scene"

    async def forward(self, task, ctx):
        await ctx.call("stamp", {"text": "once"})
        colour = await ctx.ask("Which colour?", options=["Red", "Blue"])
        await ctx.call("hold", {"cue": "go"})
        return f"It is {colour}."


class Act(Flow):
    """Run a scene as a flow below this one."""

    id = "act"

    async def forward(self, task, ctx):
        return (await ctx.call("scene")).answer


class Order(BaseModel):
    name: str
    seats: int
    aisle: bool = False


class Booking(Flow):
    """Ask for text, and then for a record."""

    id = "booking"

    async def forward(self, task, ctx):
        show = await ctx.ask("Which show?")
        order = await ctx.ask("For whom?", Order)
        return f"{order.seats} for {order.name} at {show}, aisle {order.aisle}."


class Crowd(Flow):
    """Make many calls, and then wait for a cue if there is one."""

    id = "crowd"
    calls: int = 100
    width: int = 1
    cue: str = ""

    async def forward(self, task, ctx):
        texts = (f"{number}".ljust(self.width, "é") for number in range(self.calls))
        await ctx.gather([ctx.call("echo", {"text": text}) for text in texts], limit=50)
        if self.cue:
            await ctx.call("hold", {"cue": self.cue})
        return f"{self.calls} calls."
