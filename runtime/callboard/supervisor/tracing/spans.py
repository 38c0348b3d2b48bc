"""Makes a span for each task with the OpenTelemetry SDK, which exports them from a thread."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points, version
from typing import TYPE_CHECKING

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context

from callboard_actors.protocol.tasks import Intent, Outcome

from ...journal.projections import is_shown
from ...journal.records import TransitionName
from . import conventions

if TYPE_CHECKING:
    from ..task_tree import LiveTask

_QUEUED = 65536
"""The SDK's own default is less than the calls of one wide fan-out."""


class Tracer:
    """Makes spans with its own provider, and leaves the program's global provider alone."""

    def __init__(self, exporters: Iterable[str]) -> None:
        """Raises ValueError for an exporter that is not installed, or a wrong setting."""
        self._ids = _ChosenIds()
        resource = Resource.create({"service.name": "callboard"})
        self._provider = TracerProvider(
            resource=resource.merge(OTELResourceDetector().detect()),
            id_generator=self._ids,
            shutdown_on_exit=False,
        )
        queued = None if os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUED
        for exporter in [_exporter(name) for name in exporters]:
            self._provider.add_span_processor(BatchSpanProcessor(exporter, queued))
        self._tracer = self._provider.get_tracer("callboard", version("callboard"))

    def open(self, task: LiveTask) -> TaskSpan | None:
        """Start the span of a task's work. A task that is resumed gets a new span."""
        intent, parent = task.intent, task.parent
        if not is_shown(intent):
            return None
        job = intent.job or (parent and parent.intent.job)
        name, attributes = conventions.opening(intent, job.conversation if job else "")
        if parent and parent.node and not task.is_flow:  # Unless it is delivered elsewhere.
            attributes["callboard.node"] = parent.node
        self._ids.root, self._ids.span = task.tree.id, conventions.span_id(intent.id, task.endings)
        span = self._tracer.start_span(
            name,
            set_span_in_context(parent.span.span) if parent and parent.span else Context(),
            SpanKind.CLIENT if intent.kind == "model" else SpanKind.INTERNAL,
            attributes,
            start_time=int(task.since * 1e9) or None,
        )
        return TaskSpan(span, intent)

    def close(self) -> None:
        """Send the remaining spans. This blocks."""
        self._provider.shutdown()


@dataclass(slots=True)
class TaskSpan:
    """The open span of one task."""

    span: Span
    intent: Intent

    def add_transition(self, name: TransitionName, text: str) -> None:
        where = {"callboard.node": text} if name == "attempt" and text else {}
        self.span.set_attributes(where)
        self.span.add_event(f"callboard.{name}", where)

    def close(self, outcome: Outcome | None) -> None:
        self.span.set_attributes(attributes := conventions.closing(self.intent, outcome))
        if "error.type" in attributes:
            self.span.set_status(StatusCode.ERROR)
        self.span.end()


class _ChosenIds(IdGenerator):
    """Holds the ids of the next span, because the SDK has no other way to be given them."""

    root = ""
    span = 0

    def generate_trace_id(self) -> int:
        return conventions.trace_id(self.root)

    def generate_span_id(self) -> int:
        return self.span


def _exporter(name: str) -> SpanExporter:
    if name == "console":
        return ConsoleSpanExporter(out=sys.stderr)  # Standard output is for answers and protocols.
    for entry_point in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = entry_point.load()()
        return exporter
    if name.startswith("otlp_proto_"):
        package = f"opentelemetry-exporter-{name.replace('_', '-')}"
        raise ValueError(f"their protocol needs: pip install {package}")
    raise ValueError(f"no exporter {name!r} is installed. Use otlp, console or none")
