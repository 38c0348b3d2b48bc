from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from callboard_actors.mcp.schema import Schema

names = st.sampled_from("ab")
kinds = st.sampled_from(["string", "integer", "number", "boolean", "array", ["integer", "null"]])
rules = st.booleans() | st.fixed_dictionaries(
    {"type": kinds}, optional={"minimum": st.just(1), "title": st.just("A")}
)
schemas = st.fixed_dictionaries(
    {"type": st.just("object"), "properties": st.dictionaries(names, rules)},
    optional={
        "required": st.lists(names, unique=True),
        "additionalProperties": rules,
        "maxProperties": st.just(1),
    },
)
values = st.sampled_from(["x", 0, 2, 1.0, 1.5, True, None, []])


@settings(max_examples=300)
@given(schemas, st.lists(st.dictionaries(names, values), min_size=5, max_size=5))
def test_the_verdict_is_always_that_of_jsonschema(schema, calls):
    ours, reference = Schema(schema), Draft202012Validator(schema)
    for arguments in calls:
        assert (not ours.problems(arguments)) == reference.is_valid(arguments)
