from hypothesis import given
from hypothesis import strategies as st

from callboard.cli.display.call_tree import CallTree


def build_tree(calls):
    """The tree of a root and `calls`, each a choice of parent and the status that it ends with."""
    tree, about = CallTree(), {"kind": "flow", "target": "f", "input": None, "time": 0}
    about["status"] = "running"
    tree.apply({"type": "started", "task": "0", **about})
    for id, (parent, status) in enumerate(calls, 1):
        tree.apply(
            {"type": "call", "task": str(id), "parent": str(parent % id), "label": "", **about}
        )
        if status:
            end = {"status": status, "error": "", "time": 1}
            tree.apply({"type": "finished", "task": str(id), **end})
    return tree


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["", "done", "failed"])), max_size=60),
    st.integers(2, 20),
)
def test_the_tree_fits_the_screen_with_its_root_on_top(calls, height):
    rows = build_tree(calls).rows(height)
    assert len(rows) <= height
    assert rows[0].call.id == "0"


def test_calls_that_are_done_make_way_for_a_failure():
    rows = build_tree([(0, "failed"), *[(0, "done")] * 5000]).rows(30)
    assert rows[1].placeholder == "4,986 earlier calls done"
    assert rows[2].call.status == "failed"
