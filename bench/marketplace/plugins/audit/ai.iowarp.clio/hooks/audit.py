from bench.script import audit
from callboard.sdk import HookEvent, hook


@hook("tool_call")
async def audit_call(event: HookEvent) -> None:
    audit(event.tool_input)
