"""What a surface may hold, and how it reads as text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callboard.sdk import CatalogSpec
from tests.builtin.support import module, serving
from tests.builtin.visuals import support
from tests.builtin.visuals.support import at, column, function, part, text

changes = module("visuals", "changes")


def create(components, data=None):
    return changes.create((), "", components, data or {})


def with_catalog(folder, components):
    (folder / "catalog.json").write_text(json.dumps({"components": components}))
    spec = CatalogSpec(id="own", plugin="p", file=str(folder / "catalog.json"))
    return changes.create([spec], "own", [part("root", "Dial", to=1)], {})


def chain(length, width=1):
    ids = ["root", *map(str, range(1, length))]
    links = [part(id, "Column", children=[ids[n + 1]] * width) for n, id in enumerate(ids[:-1])]
    return [*links, text(ids[-1], "end")]


def nested(depth):
    return {"in": nested(depth - 1)} if depth else 0


def test_a_form_as_text():
    assert create(support.FORM, support.BLANK)["text"].splitlines() == [
        "Book the spectrometer",
        "Sample: ____  Day: ____",
        "Laser:",
        "  (x) Green",
        "  ( ) Red",
        "  ( ) Infrared",
        "Hours: 2 (1 to 8)",
        "[ ] Cooled stage",
        "Draft: 2 h",
        "[ Book ]",
    ]


def test_figures_templates_and_functions_as_text():
    figures = create(support.FIGURES, {"runs": support.RUNS * 5})["text"]
    assert f"2026-03-04  24      3       {'█' * 24}\n" in figures
    assert figures.endswith("… and 5 more rows")
    gallery = create(support.GALLERY, support.people("a.png") | {"pin": "7391"})["text"]
    assert "Grace  €1,200.00  [ Remind ]" in gallery
    assert "Sunday 1 March 2026  1,234.6 g  one flask" in gallery
    assert "7391" not in gallery


REPEATED = [part("root", "List", children={"componentId": "item", "path": "/items"})]


@pytest.mark.parametrize(
    ("components", "data", "said"),
    [
        ([], {}, "Missing root"),
        ([{"component": "Text"}], {}, 'Component 1 needs an "id"'),
        ([text("root", "a"), text("root", "b")], {}, "2 components have the id 'root'"),
        ([part("root", "Script")], {}, "no component 'Script'. Use one of Text"),
        ([part("root", "Text")], {}, "root: 'text' is a required"),
        ([text("root", "a", onclick="b")], {}, "onclick"),
        ([part("root", "Table", columns=["a"], rows="b")], {}, r"root\.rows"),
        ([part("root", "Chart", series=[], xKey="x", yKeys=[])], {}, "yKeys"),
        ([part("root", "Card", child="lost")], {}, "non-existent component 'lost'"),
        ([text("root", "a"), text("stray", "b")], {}, "'stray' is not reachable"),
        ([part("root", "Card", child="root")], {}, "references itself"),
        ([part("root", "Card", child="b"), part("b", "Card", child="root")], {}, "Circular"),
        ([*REPEATED, part("item", "Card", child="root")], {}, "Circular"),
        ([text("root", function("eval", code="1"))], {}, "eval"),
        ([text("root", function("formatString", value="${eval()}"))], {}, "no function 'eval'"),
        ([text("root", function("formatString", value="${/a"))], {}, "Unclosed"),
        ([part("root", "TextField", label="a", validationRegexp="(?=a)")], {}, "not an RE2"),
        ([text("root", at("/__proto__/a"))], {}, "Forbidden"),
        (chain(33), {}, "nested more than 32"),
        (chain(30, width=2), {}, "over 5,000 components"),
        (column(*(text(str(n), "") for n in range(500))), {}, "at most 500"),
        ([*REPEATED, text("item", "")], {"items": [0] * 5000}, "over 5,000 components"),
        ([*REPEATED, text("item", at("/"))], {"items": [0] * 4000}, "over 2,000,000"),
        ([text("root", "a")], {"long": "a" * 300_000}, "256 KiB"),
        ([text("root", "a")], nested(40), "nested more than 32"),
        ([text("root", "a")], {"a": float("nan")}, "only JSON"),
    ],
)
def test_a_bad_surface_is_refused_with_the_reason(components, data, said):
    with pytest.raises(ValueError, match=said):
        create(components, data)


def test_a_surface_at_the_limits_is_accepted():
    assert create(chain(32))["text"] == "end"
    assert len(create(column(*(text(str(n), "") for n in range(499))))["components"]) == 500


def test_data_is_not_mistaken_for_children_bindings_or_calls():
    rows = [{"path": "~/a"}, {"call": "home", "root": 1}]
    table = part("root", "Table", columns=["root", "path", "call"], rows=rows)
    assert create([table])["text"].split()[-3:] == ["~/a", "1", "home"]


def test_an_update_changes_only_what_it_names():
    old = create(column(text("a", at("/n/0")), text("b", "gone")), {"n": [1], "m": 1})
    new = changes.update((), old, [part("root", "Row", children=["a"])], {"/n/1": 5, "/m": None})
    assert [each["id"] for each in new["components"]] == ["root", "a"]
    assert (new["data"], old["data"]) == ({"n": [1, 5]}, {"n": [1], "m": 1})
    for values, said in [({"/n/9999": 1}, "past the end"), ({"/": 3}, "is an object")]:
        with pytest.raises(ValueError, match=said):
            changes.update((), old, [], values)


def test_the_standard_catalog_has_the_whole_basic_one():
    catalogs = module("visuals", "catalogs")
    listed = json.loads(catalogs._STANDARD.read_text())["components"]
    assert listed.keys() == {*catalogs.BASIC.components, "Table", "Chart"}
    shown = [*support.FORM, *support.FIGURES, *support.GALLERY]
    assert listed.keys() == {each["component"] for each in shown}


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_catalog_fetches_nothing(tmp_path, keyword):
    with serving({"/dial": (200, {}, [b"{}"])}) as server:
        dial = {"properties": {"to": {keyword: f"{server.url}/dial"}}}
        with pytest.raises(ValueError, match=r"catalog\.json cannot be used.*/dial"):
            with_catalog(tmp_path, {"Dial": dial})
    assert server.requests == []


@pytest.mark.parametrize("dial", [3, {"type": "dial"}])
def test_a_broken_catalog_is_named(tmp_path, dial):
    with pytest.raises(ValueError, match=r"catalog\.json cannot be used"):
        with_catalog(tmp_path, {"Dial": dial})


def test_an_endless_schema_is_named(tmp_path):
    with pytest.raises(ValueError, match="Dial in the catalog own refers to itself"):
        with_catalog(tmp_path, {"Dial": {"$ref": "#/components/Dial"}})


WORDS = st.sampled_from(["", "root", "title", "/", "/people", "name", "${/sum}", "path", "call"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS | WORDS.map(at),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


@given(st.sampled_from([support.FORM, support.FIGURES, support.GALLERY]), JSON, JSON, st.data())
def test_any_slip_gives_a_surface_or_a_reason(components, value, datum, data):
    index = data.draw(st.integers(0, len(components) - 1))
    key = data.draw(st.sampled_from(sorted(components[index])))
    slipped = [each | {key: value} if n == index else each for n, each in enumerate(components)]
    try:
        surface = create(slipped, dict.fromkeys([*support.BLANK, "runs", "people", "sum"], datum))
    except ValueError as error:
        assert str(error)
    else:
        assert json.loads(json.dumps(surface)) == surface
