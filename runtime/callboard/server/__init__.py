"""The HTTP API and the web board that `callboard serve` provides."""
