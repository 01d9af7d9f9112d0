"""HTML inside a message."""

import pytest

from transformers_mpdrg.chat.containers.html import html_text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<b>a</b> <i>b</i>&nbsp;&lt;c&gt;", "a b <c>"),
        ("<p>a</p>\n<p>b<br>c</p><script>d</script>", "a\nb\nc"),
        ("<table><tr><td>a<td>a<tr><td>b</table>", "a a \nb"),
        ('<a href="https://x.org/">x.org</a> <a href="https://x.org/a">é</a>', "x.org é (https://x.org/a)"),
        ('<meta charset="koi8-r">é \0 1 < 2</body></html> more', "é \ufffd 1 < 2\nmore"),
        ("<pre>if a:\n    b</pre>", "if a:\n    b"),
        ("a<blockquote>b<br>c<blockquote><p>d</blockquote></blockquote>e", "a\n> b\n> c\n> d\ne"),
        ("", ""),
    ],
)
def test_the_text_is_what_a_browser_shows(html, text):
    assert html_text(html, lambda element: None) == text


@pytest.mark.parametrize("unit", ["<a ", "<b>", "<b></i>", "<!--", "<![", "<a href='", "<table><td>", "</p>"])
def test_unclosed_tags_keep_the_words_before_them(unit):
    assert html_text("hello " + unit * 30_000, lambda element: None).startswith("hello")
