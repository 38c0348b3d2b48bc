"""The API routes under `/v1`, with one module for each resource."""

from . import agents, conversations, nodes, surfaces, tasks

ROUTES = [*tasks.api, *conversations.api, *agents.api, *nodes.api, *surfaces.api]
