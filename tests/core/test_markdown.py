import pytest

from transformers_mpdrg.core.markdown import markdown_table, markdown_text


def test_words_align_left_and_numbers_right():
    assert markdown_table(["System", "Gain"], [["top_k", "+1.0 [0.5, 1.5]"], ["b", ""]]).splitlines() == [
        "| System   |            Gain |",
        "|:---------|----------------:|",
        "| top_k    | +1.0 [0.5, 1.5] |",
        "| b        |                 |",
    ]


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        ("a|b\n# c", r"a\|b # c"),
        ("<img src=x>", r"\<img src=x>"),
        ("![a](b)", r"![a]\(b)"),
        ("_a_ *b* `c`", r"\_a\_ \*b\* \`c\`"),
        ("a\\|", r"a\\\|"),
    ],
)
def test_a_cell_stays_text(cell, written):
    assert markdown_text(cell) == written
    assert markdown_table(["Text"], [[cell]]).splitlines()[2][1:-1].strip() == written
