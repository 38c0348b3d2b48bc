"""The flow of `callboard tool call`. It sends the call through the normal call pipeline."""

from typing import Any

from callboard_actors.flows.calls import CallRequest
from callboard_actors.flows.context import running_flow

from ..sdk import Context, Flow, text_of


class CallTool(Flow):
    """Call one tool, with the task as its arguments."""

    id = "tool-call"
    tool: str = ""

    async def forward(self, task: Any, ctx: Context) -> Any:
        # The place is part of the call's stored id, so it must not follow this method's name.
        request = CallRequest(self.tool, task, "CallTool.forward+1")
        value = (await running_flow(ctx).call(request)).value
        return {"answer": text_of(value), "value": value}
