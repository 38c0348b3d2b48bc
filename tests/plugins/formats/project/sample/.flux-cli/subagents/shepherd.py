from tools.subagent import SubAgentDefinition

SHEPHERD = SubAgentDefinition(
    name="shepherd",
    description="Minds the flock",
    goal_prompt="You are a shepherd.",
    allowed_tools=["read_file", "my_tool"],
    max_turns=3,
    timeout_seconds=100,
)
