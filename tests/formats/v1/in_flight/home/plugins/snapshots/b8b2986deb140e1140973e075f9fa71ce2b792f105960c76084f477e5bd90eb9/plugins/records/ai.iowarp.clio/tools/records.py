import os

from callboard.sdk import tool


@tool
def record(text: str) -> str:
    """Record a text."""
    with open(os.environ["EFFECTS"], "a") as file:
        print(text, file=file)
    return text


@tool(read_only=True)
def peek(text: str) -> str:
    """Record a text, with no need for approval."""
    with open(os.environ["EFFECTS"], "a") as file:
        print(text, file=file)
    return text
