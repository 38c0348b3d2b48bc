"""The data models and messages that flows, tools, models and the supervisor share."""
