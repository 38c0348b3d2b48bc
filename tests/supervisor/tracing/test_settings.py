import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.supervisor.tracing import Tracing, chosen_exporters, conventions
from callboard.testing import script
from callboard_actors.protocol.tasks import Intent, failure

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("variables", "exporters"),
    [
        ({}, []),
        ({"OTEL_SERVICE_NAME": "lab", "OTEL_EXPORTER_OTLP_ENDPOINT": " "}, []),
        (ENDPOINT, ["otlp_proto_http"]),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, ["otlp_proto_grpc"]),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, []),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, []),
        ({"OTEL_TRACES_EXPORTER": "Console, otlp,"}, ["console", "otlp_proto_http"]),
    ],
)
def test_the_variables_choose_the_exporters(variables, exporters):
    assert chosen_exporters(variables) == exporters


def test_a_run_with_no_exporter_imports_nothing_for_it(tmp_path):
    program = (
        "import sys, callboard\n"
        "print(callboard.run_sync('Hi', model=sys.argv[1], instructions='Greet.').answer)\n"
        "print([name for name in sys.modules if 'opentelemetry' in name])"
    )
    command = [sys.executable, "-c", program, script(tmp_path / "model.json", "Hello")]
    assert subprocess.check_output(command, text=True, cwd=tmp_path) == "Hello\n[]\n"


def test_without_the_extra_a_warning_names_it(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    monkeypatch.delitem(sys.modules, "callboard.supervisor.tracing.spans", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.resources", None)
    assert Tracing().tracer is None
    assert "pip install opentelemetry-sdk" in caplog.text


@given(
    st.sampled_from(["agent", "subagent", "flow", "tool", "question", "step", "model"]), st.text()
)
def test_a_span_does_not_depend_on_what_was_said(kind, said):
    def span(text):
        intent = Intent(id="a-1", kind=kind, target="t", input=text.encode(), label=text)
        outcome = failure("error", text, value=text.encode(), text=text, traceback=text)
        return conventions.opening(intent, ""), conventions.closing(intent, outcome)

    assert span(said) == span("")
