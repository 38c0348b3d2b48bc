"""The `Resolver` actor, which works out an agent's tools, hooks and prompt from its plugins."""
