"""The names that authors of plugins and flows import. They are listed in `sdk.pyi`."""

from ._exports import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
