from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from callboard.reports import plots
from callboard.reports.page import write_page
from callboard.reports.scales import Scale

MARKUP = '<img src=x onerror="alert(1)">'


def test_what_a_template_is_given_stays_text(tmp_path):
    template = tmp_path / "mine.html"
    template.write_text(
        '{% extends "base.html" %}{% block title %}{{ name }}{% endblock %}'
        "{% block body %}{{ plots.lines(series, name, name, mark=(1, name)) }}"
        "{{ plots.intervals(rows, name) }}{{ 0.0123 | duration }}{% endblock %}"
    )
    series, rows = [plots.Series(MARKUP, [(1, 2), (3, 4)])], [plots.Interval(MARKUP, 0, 1, 2)]
    write_page(tmp_path / "out.html", template, name=MARKUP, series=series, rows=rows)
    page = (tmp_path / "out.html").read_text()
    assert "<img" not in page
    assert "&lt;img" in page
    assert "12.3 ms" in page


def test_a_plot_of_nothing_is_still_a_plot():
    for plot in (plots.lines([], "x", "y", log_x=True), plots.intervals([], "x")):
        assert ElementTree.fromstring(f"<figure>{plot}</figure>").find("svg") is not None


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e9, 1e9), min_size=1), st.booleans())
def test_a_scale_keeps_order_and_stays_on_the_page(values, log):
    scale = Scale.over(values, 10, 400, log=log)
    places = [scale(value) for value in sorted(values)]
    assert places == sorted(places)
    assert 10 <= places[0] <= places[-1] <= 400
