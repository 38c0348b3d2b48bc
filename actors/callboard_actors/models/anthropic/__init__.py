"""The client of Anthropic's Messages API."""
