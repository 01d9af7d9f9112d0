"""Cutting responses into words as pycocoevalcap does, with its Java tokenizer or with a close copy in Python."""

import re
import unicodedata
from collections.abc import Sequence

from .java import java_tokens

# Brackets stay: pycocoevalcap lists them in capitals, but filters after lower-casing.
_DROPPED = frozenset(["", "''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
_BRACKETS = str.maketrans({"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"})
_ROUND_BRACKETS = str.maketrans({"(": "-lrb-", ")": "-rrb-"})
_PLAIN_SIGNS = str.maketrans(
    {"’": "'", "‘": "`", "…": "...", "€": "$", "£": "#"} | dict.fromkeys("“”«»", '"') | dict.fromkeys("–—", " -- ")
)
# Java skips what it does not know: control characters, joiners, variation selectors and most emoji.
_UNKNOWN = re.compile(r"[\x00-\x1f\x7f-\x9f\u200b-\u200f\ufe00-\ufe0f\ufeff\ufffd\U00010000-\U0010ffff]")

# Python's \w leaves out accents and the vowel signs of Hebrew, Arabic, Indic scripts and Thai.
_MARK = r"[\u0300-\u036f\u0591-\u05bd\u064b-\u065e\u0900-\u0963\u0981-\u0d4d\u0e31-\u0e3a\u0e47-\u0e4e]"
_LETTER, _ALNUM = rf"(?:[^\W\d_]|(?=\W){_MARK})", rf"(?:[^\W_]|(?=\W){_MARK})"
_URL_TAIL = r"""[^\s"<>|()]+[^\s"<>|.!?(){},-]"""
_CLITIC = r"'(?:[smd]|re|ve|ll)"
_ABBREVIATIONS = "etc|vs|mrs?|ms|dr|prof|st|jr|inc|ltd|co|corp|al|cf|alt|sys|ext|est|dept|ft|mt|jan|feb|aug|oct|nov|dec"
_EXTENSIONS = (
    "bat|bmp|c|cgi|class|cpp|dll|docx?|exe|gif|gz|h|html?|jar|java|jpe?g|mov|mp3|pdf|php|pl|png|ppt|ps|py|sql|tar|txt"
    "|wav|x|xml|zip"
)
_HOST = r"""www\.(?:[^\s"<>|.!?(){},]+\.)+[a-z]{2,4}|(?-i:[^\s"`'<>|.!?(){},-_$]+\.)+(?:com|net|org|edu)"""
_SMILEY = r"[<>]?[:;=][-o*']?(?-i:[()DPdpO\\{@|\[\]])(?![a-z])"

# The longest match wins, and the earlier rule on a tie. Where a rule has a group, the rest of it only looks ahead.
_RULES = [
    re.compile(rule, re.IGNORECASE)
    for rule in (
        # Contractions, which split in two.
        r"(can)not\b|(gon|wan)na\b|(got)ta\b|(lem|gim)me\b",
        r"([a-z]*[a-mo-z])n't",
        rf"({_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)*){_CLITIC}",
        rf"n't|{_CLITIC}(?![a-z])|'n'|'em|'cause|'till?|'[2-9]0s|'\d\d(?= )|y'(?=[a-z])",
        # Words, with the dots, hyphens, apostrophes and slashes that may be inside one; and numbers.
        rf"{_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)*",
        rf"(?:[dol]'{_ALNUM})?{_ALNUM}+(?:[-_]{_ALNUM}+)*",
        r"[a-z]+[aeiouy]['`](?-i:[aeiouA-Z])[a-z]*",
        r"[a-z0-9][a-z0-9.,]*(?:-[a-z0-9]+)+",
        r"[a-z0-9]+(?:-[a-z]+){0,2}(?:\\?/[a-z0-9]+(?:-[a-z]+){0,2}){1,2}",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        # Links, mail addresses and file names.
        rf"https?://{_URL_TAIL}",
        rf"(?:{_HOST})(?:/{_URL_TAIL})?",
        r"""<?[a-z0-9][^\s"<>|(){}]*@(?:[^\s"<>|(){}.]+\.)*[^\s"<>|(){}.]+>?""",
        rf"{_ALNUM}+(?:\.{_ALNUM}+)*\.(?:{_EXTENSIONS})(?=[\s.?!,]|$)",
        # Abbreviations, tags, handles, and names such as C++ and AT&T.
        rf"[a-z](?:\.[a-z])*\.|(?:{_ABBREVIATIONS})\.",
        r"</?[a-z!?][\w:.-]*(?: +[a-z][\w:.-]*)* */?>",
        r"@[a-z_]\w*|#[a-z]+|c\+\+|[cf]#|(?-i:[A-Z]+(?:[+&][A-Z]+)+|[A-Z]+\$)",
        # Smileys, runs of punctuation, and any other character.
        _SMILEY,
        r"[-^x=~<>']_[-^x=~<>']",
        r"[?!]+|\.{3,5}|-+|\*+|_+|#+|@+|<<|>>|''|``|\\\*",
        r"\S",
    )
]
# Most words need no rule, which saves trying them all.
_PLAIN_WORD = re.compile(r"(?!(?:cannot|gonna|wanna|gotta|lemme|gimme) )[a-z]+(?= |$)", re.IGNORECASE)


def _python_tokens(line: str) -> list[str]:
    line = _UNKNOWN.sub(" ", line).translate(_PLAIN_SIGNS) + " "
    tokens, start = [], 0
    while start < len(line):
        if line[start] == " ":
            start += 1
            continue
        match = _PLAIN_WORD.match(line, start) or _longest_match(line, start)
        token = match[match.lastindex or 0]
        start += len(token)
        tokens.append(_normalize(token))
    return tokens


def _longest_match(line: str, start: int) -> re.Match[str]:
    matches = filter(None, (rule.match(line, start) for rule in _RULES))
    return max(matches, key=lambda match: match.end())


def _normalize(token: str) -> str:
    if token == '"' or token.startswith("...") or token in ("---", "----"):
        return ""
    brackets = _BRACKETS if len(token) == 1 else _ROUND_BRACKETS
    return token.translate(brackets).replace(" ", "\N{NO-BREAK SPACE}").lower()


def tokenize(texts: Sequence[str], *, java: bool) -> list[str]:
    """Each text as lower-case PTB tokens without punctuation, joined by spaces; by `java` or by its Python copy."""
    # Splitting also removes everything that Java takes for a line break.
    lines = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
    rows = java_tokens(lines) if java else map(_python_tokens, lines)
    return [" ".join(token for token in row if token not in _DROPPED) for row in rows]
