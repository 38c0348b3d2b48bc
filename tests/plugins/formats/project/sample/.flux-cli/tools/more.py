from flux_cli.tools.base import FileDiff, ToolConfirmation, ToolKind, ToolResult, Tools

from callboard.sdk import tool

from ._words import loud


class Count(Tools):
    name = "count"
    description = "Counts sheep"
    schema = {"parameters": {"type": "object", "properties": {"upto": {"type": "integer"}}}}

    def validate_params(self, params):
        return super().validate_params(params) or ["too many sheep"] * (params["upto"] > 99)

    async def execute(self, invocation):
        return ToolResult.error_result("fell asleep", output=f"got to {invocation.params['upto']}")


class Note(Tools):
    name = "note"
    description = "Writes a note"
    kind = ToolKind.WRITE

    @property
    def schema(self):
        return {"type": "object", "properties": {"path": {"type": "string"}}}

    def is_mutating(self, params):
        return "path" in params

    async def get_confirmation(self, invocation):
        if not self.is_mutating(params := invocation.params):
            return None
        path = invocation.cwd / params["path"]
        diff = FileDiff(path, "", "baa\n", is_new_file=True)
        dangerous = path.name == "wolf"
        return ToolConfirmation(self.name, params, "A note", diff, [path], is_dangerous=dangerous)

    async def execute(self, invocation):
        if path := invocation.params.get("path"):
            (invocation.cwd / path).write_text("baa\n")
        return ToolResult.success_result(f"approved={invocation.approved}")


@tool(read_only=True)
def shout(text: str) -> str:
    """Says it louder."""
    return loud(text)
