"""LLM agents, subagents, tools and hooks as supervised actors.

The public names are listed in `__init__.pyi`.
"""

from ._exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
