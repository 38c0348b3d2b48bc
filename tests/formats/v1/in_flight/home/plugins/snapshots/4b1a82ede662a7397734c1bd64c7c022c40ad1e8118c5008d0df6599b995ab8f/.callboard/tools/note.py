import os

from tools.base import ToolResult, Tools


class Note(Tools):
    name = "note"
    description = "Note a text."
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}

    async def execute(self, invocation):
        with open(os.environ["EFFECTS"], "a") as file:
            print(invocation.params["text"], file=file)
        return ToolResult.success_result("ok")
