from tests.flows.lab import home, lab  # noqa: F401
