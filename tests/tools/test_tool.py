import datetime as dt
import enum
import functools
from pathlib import Path
from typing import Annotated, Any

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from callboard_actors.protocol.specs import Code
from callboard_actors.protocol.tools import InvalidArguments
from callboard_actors.tools.tool import current_call, declared_tool, idempotent, is_idempotent, tool
from callboard_bus.codec import pack, unpack

CODE = Code(root="", file="m", name="f")


@tool(read_only=True, timeout=5, defer=True)
def fit(
    peak: "Peak",
    method: Annotated[str, Field(description="From the annotation.")] = "gauss",
    passes: int = Field(2, gt=0, description="From the default."),
):
    """Fit one peak.

    Args:
        peak (Peak): Where it is,
            roughly.
        method: Not this.

    Returns:
        The fit.
    """
    return peak, method


class Peak(BaseModel):
    centre: float
    width: float = 1.0


class Colour(enum.Enum):
    RED = "red"


def test_the_spec_comes_from_the_signature_and_the_docstring():
    spec = declared_tool(fit).spec(CODE, "lab")
    assert (spec.name, spec.plugin, spec.kind, spec.timeout) == ("fit", "lab", "read", 5)
    assert spec.description == "Fit one peak.\n\nReturns:\n    The fit."
    assert spec.parameters["required"] == ["peak"]
    assert spec.parameters["$defs"]["Peak"]["required"] == ["centre"]
    assert {name: p["description"] for name, p in spec.parameters["properties"].items()} == {
        "peak": "Where it is, roughly.",
        "method": "From the annotation.",
        "passes": "From the default.",
    }


def test_the_function_stays_callable_and_an_unknown_keyword_is_a_warning():
    assert fit(1) == (1, "gauss")
    (warning,) = declared_tool(fit).warnings
    assert "defer=" in warning
    assert declared_tool(print) is None
    assert current_call().workspace == Path.cwd()


def test_every_fault_in_the_arguments_is_named():
    with pytest.raises(InvalidArguments) as caught:
        declared_tool(fit).check({"peak": {"width": "wide"}, "passes": 0, "metod": "x"})
    for part in ("`peak.centre` is required", "'wide'", "greater than 0", "`metod` is not"):
        assert part in str(caught.value)
    assert "It takes peak, method, passes" in str(caught.value)


def test_parameters_may_have_the_names_of_model_attributes():
    odd = tool(lambda json, schema, model_config, _x, field_0=0, **rest: None)
    arguments = {"json": 1, "schema": 2, "model_config": 3, "_x": 4, "field_0": 5, "more": 6}
    assert declared_tool(odd).check(arguments) == arguments
    assert declared_tool(odd).normalize(arguments) == arguments


def test_ctx_is_left_out_and_its_type_need_not_exist():
    @tool
    async def spawn(ctx: "Nowhere", goal: str) -> "Nowhere": ...  # noqa: F821

    spec = declared_tool(spawn).spec(CODE, "")
    assert spec.in_flow
    assert list(spec.parameters["properties"]) == ["goal"]


def test_mistakes_in_a_declaration_are_explained():
    def unknown_type(x: "Nowhere"): ...  # noqa: F821

    with pytest.raises(TypeError, match="Nowhere"):
        declared_tool(tool(unknown_type)).spec(CODE)
    with pytest.raises(TypeError, match="filepth"):
        declared_tool(tool(lambda filepath: 0, paths="filepth")).spec(CODE)
    with pytest.raises(ValueError, match="'asyncio', 'trio'"):
        tool(loop="curio")(lambda: 0)
    with pytest.raises(TypeError, match="by keyword"):
        tool("name")


def test_a_decorator_above_tool_is_run_and_a_second_name_leaves_the_first():
    inner = tool(lambda: "inner", name="first")
    outer = functools.wraps(inner)(lambda: "outer")
    assert declared_tool(outer).function() == "outer"
    assert declared_tool(tool(inner, name="second")).name == "second"
    assert declared_tool(inner).name == "first"


def test_idempotent_marks_functions_methods_and_partials():
    assert is_idempotent(functools.partial(idempotent(lambda x: x), 1))
    assert is_idempotent(idempotent([].clear))
    assert not is_idempotent(lambda: 0)


UNSET = object()


@tool
def awkward(
    path: Path,
    when: dt.date,
    doubled: Annotated[int, AfterValidator(lambda n: n * 2)],
    secret: SecretStr,
    blob: bytes,
    anything: Any,
    peak: Peak,
    colour: Colour = Colour.RED,
    unset: Any = UNSET,
    loose: str = None,  # noqa: RUF013
): ...


@settings(max_examples=50)
@given(
    st.fixed_dictionaries(
        {
            "path": st.sampled_from(["a/b", Path("c")]),
            "when": st.dates() | st.dates().map(str),
            "doubled": st.integers(),
            "secret": st.text(),
            "blob": st.binary(),
            "anything": st.binary() | st.tuples(st.integers()) | st.floats(allow_nan=False),
            "peak": st.fixed_dictionaries({"centre": st.floats(allow_nan=False)}),
        }
    )
)
def test_normalized_arguments_travel_and_mean_the_same(arguments):
    declaration = declared_tool(awkward)
    normalized = unpack(pack(declaration.normalize(arguments)))
    assert declaration.check(normalized) == declaration.check(arguments)
    assert (normalized["colour"], normalized["peak"]["width"]) == ("red", 1.0)
    assert isinstance(normalized["path"], str)


def test_an_array_is_an_argument_like_any_other():
    @tool
    def mean(values: numpy.ndarray, axis: int = 0): ...

    values = numpy.arange(3)
    assert declared_tool(mean).spec(CODE).parameters["properties"]["values"] == {}
    normalized = declared_tool(mean).normalize({"values": values})
    assert normalized["values"] is values
    assert normalized["axis"] == 0
