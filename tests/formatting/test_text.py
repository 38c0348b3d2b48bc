import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from callboard.formatting.text import brief, plain

TEXT = st.text(st.characters() | st.sampled_from("\x1b\x07\x9b\r\n\t"))


@given(TEXT)
def test_plain_text_has_no_control_but_newline_and_tab(text):
    assert {c for c in plain(text) if unicodedata.category(c) in ("Cc", "Cs")} <= set("\n\t")


@given(
    st.recursive(TEXT | st.none(), lambda v: st.lists(v) | st.dictionaries(TEXT, v), max_leaves=4)
)
def test_brief_is_one_short_line(value):
    line = brief(value, 30)
    assert len(line) <= 30
    assert not any(unicodedata.category(c) == "Cc" for c in line)
