"""What the contenders share: the conversations, their tools, and settings of the servers."""

import os

MODEL = "bench"
INSTRUCTIONS = "You add numbers with the add tool."
TASK = "Add the numbers."
ANSWER = "All twenty sums are done."
TURNS = 5
"""Model turns that ask for tools. One more gives the answer."""
CALLS = 4
"""Parallel calls in each of those turns."""
ARGUMENTS = [(7_100_000 + number, 420_000) for number in range(TURNS * CALLS)]
"""The arguments of each call of a conversation, in order."""

TOKENS = [f"w{number} " for number in range(200)]
"""The answer that the model streams slowly."""
TOKEN_SECONDS = 0.02
PAGE_BYTES = 4096

PRAGMAS = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
MCP_SERVER = os.path.join(os.path.dirname(__file__), "servers", "adder.py")


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def append_line(log: str, a: int, b: int) -> None:
    """Append a call's arguments to a file that every process of the trial can find."""
    with open(os.path.join(os.environ["HOME"], log), "ab", buffering=0) as file:
        file.write(b"%d %d\n" % (a, b))


async def add_and_log(a: int, b: int) -> int:
    """Add two integers."""
    append_line("tool.log", a, b)
    return a + b


def audit(arguments: dict[str, int]) -> None:
    """The body of every contender's hook. It refuses a negative number, and logs any other call."""
    if min(arguments.values()) < 0:
        raise PermissionError("Negative numbers are not allowed.")
    append_line("hook.log", **arguments)


def page(number: int) -> str:
    """The text that the tool of the long conversation returns."""
    return f"Text of page {number}. ".ljust(PAGE_BYTES, "x")
