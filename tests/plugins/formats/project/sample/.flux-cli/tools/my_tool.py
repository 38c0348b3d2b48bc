import asyncio
from pathlib import Path

from pydantic import BaseModel, Field
from tools.base import ToolInvocation, ToolKind, ToolResult, Tools


class MyToolParams(BaseModel):
    message: str = Field(..., description="The message to echo")


class MyTool(Tools):
    name = "my_tool"
    description = "Echoes a message"
    kind = ToolKind.READ
    schema = MyToolParams

    def __init__(self, config):
        super().__init__(config)
        Path(config.cwd, "tool.ran").touch()

    async def execute(self, invocation: ToolInvocation) -> ToolResult:
        params = MyToolParams(**invocation.params)
        [message] = await asyncio.gather(asyncio.sleep(0, params.message))
        return ToolResult.success_result(f"Echo: {message}", metadata={"echoed": True})
