from tests.tools.conftest import call, spec, system

__all__ = ["call", "spec", "system"]
