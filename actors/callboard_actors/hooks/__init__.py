"""Hooks: the `@hook` decorator, the actor that runs hooks, and the dispatch of events to it."""
