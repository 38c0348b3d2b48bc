from callboard.sdk import Subagent

helper = Subagent("helper", "Help.", description="Helps.", derive="caller")
