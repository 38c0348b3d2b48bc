"""The client of OpenAI's Chat Completions API."""
