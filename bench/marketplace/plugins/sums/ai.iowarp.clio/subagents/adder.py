from bench.script import INSTRUCTIONS
from callboard.sdk import Subagent

adder = Subagent("adder", INSTRUCTIONS, description="Adds numbers.")
