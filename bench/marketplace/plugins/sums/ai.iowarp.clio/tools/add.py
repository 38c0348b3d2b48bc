from callboard.sdk import tool


@tool(read_only=True, loop="trio")
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b
