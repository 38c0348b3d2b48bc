"""The Ray launcher."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import Field, JsonValue, field_validator

from .base import Launch, Scheduler

Amount = Annotated[float, Field(ge=0)]


class Ray(Scheduler):
    """Runs each machine as a Ray actor. Ray places and autoscales by the requested resources."""

    argument = "address"

    address: str = "auto"
    cpus: Amount = 1
    gpus: Amount = 0
    resources: dict[str, Amount] = {}
    options: dict[str, JsonValue] = {}
    """Further arguments for the `options` method of the Ray actor."""

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: str) -> str:
        if address in ("", "local"):
            raise ValueError("Ray would start a cluster of its own: write auto or HOST:PORT")
        return f"ray:{address}" if address.startswith("//") else address  # --on ray://HOST:PORT

    @field_validator("options")
    @classmethod
    def _reject_detached(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if options.get("lifetime") == "detached":
            raise ValueError("a detached actor would never be released: leave out `lifetime`")
        return options

    def is_installed(self) -> bool:
        return bool(find_spec("ray"))

    def launch(self, number: int, tag: str, log: Path) -> Launch:
        requests = {"num_cpus": self.cpus, "num_gpus": self.gpus, "resources": self.resources}
        options = json.dumps({"name": tag, **requests, **self.options})
        driver = f"{__package__}.ray_driver"
        return Launch([sys.executable, "-P", "-u", "-m", driver, self.address, options])
