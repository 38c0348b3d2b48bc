"""A span for each task. Nothing of OpenTelemetry is imported unless an exporter is configured.

The supervisor sees every task begin and end, whichever node runs it. So it makes all the spans,
by one clock, and no other machine needs the SDK or a way to the collector.
"""

import logging
import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    from .spans import Tracer

log = logging.getLogger("callboard")

_FLUSHING = 5.0
"""How long the last spans get to reach the collector when the runtime closes."""


def chosen_exporters(environment: Mapping[str, str]) -> list[str]:
    """The exporters that the standard variables ask for, by the names of their entry points."""

    def value(*names: str) -> str:
        values = (environment.get(f"OTEL_{name}", "").strip().lower() for name in names)
        return next(filter(None, values), "")

    if value("SDK_DISABLED") == "true":
        return []
    has_endpoint = value("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    listed = value("TRACES_EXPORTER") or ("otlp" if has_endpoint else "")
    protocol = value("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    otlp = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    names = (name.strip() for name in listed.split(","))
    return list(dict.fromkeys(otlp if n == "otlp" else n for n in names if n not in ("", "none")))


class Tracing:
    """Gives a runtime its tracer when the first task starts."""

    @cached_property
    def tracer(self) -> "Tracer | None":
        """Wrong settings get a warning: they are often the machine's, and must not stop a run."""
        if not (exporters := chosen_exporters(os.environ)):
            return None
        try:
            from .spans import Tracer

            return Tracer(exporters)
        except ModuleNotFoundError:
            problem = (
                "the OTEL_* variables ask for an exporter. "
                "Run: pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"
            )
        except ValueError as error:
            problem = f"check the OTEL_* variables: {error}"
        log.warning("Tracing is off: %s", problem)
        return None

    async def aclose(self) -> None:
        tracer, self.tracer = vars(self).get("tracer"), None
        if tracer:
            with trio.move_on_after(_FLUSHING, shield=True) as flushing:
                await trio.to_thread.run_sync(tracer.close, abandon_on_cancel=True)
            if flushing.cancelled_caught:
                log.warning("The last spans were dropped: the collector did not take them in time.")
