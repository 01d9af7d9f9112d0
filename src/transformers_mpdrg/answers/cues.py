"""Tells from its wording whether a message asks something, or reports how an answer worked out.

Question marks and the common words for thanks count in many languages. The other cues are English.
"""

import re

from ..core.mentions import UNSPACED

MIN_TOPIC_WORDS = 2
_CHARACTERS_READ = 2000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_LINK_OR_CODE = _any_of(r"https?://\S+", r"```.*?```", r"`[^`]*`")
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_APOSTROPHE = re.compile(r" (?=n't\b)|['’´]")

# The patterns below read text without apostrophes, which people often leave out.
_CLAUSE_START = r"(?:^|[.,:;!)-] |\b(?:hi|hey|hello|guys|all|but|so|and) )\W*"
_SOMEONE = r"(?:any|some) ?(?:one|1|body)"
_QUESTION_MARK = _any_of(r"\?(?![\w=])", r"[？؟¿]")
_QUESTION_WORDING = _any_of(
    r"\b(?:how|where) (?:to|do|does|can|could|would|should|i|come)\b",
    rf"{_CLAUSE_START}(?:how|what|where|which|why|who|when)(?:s| is| are| do| does| did| would)\b",
    rf"{_CLAUSE_START}(?:how|what|which)(?: \w+){{1,2}} (?:is|are|do|does|should|can|i have)\b",
    rf"{_CLAUSE_START}(?:can|could|should|do|must|would) (?:i|we|you|u)\b",
    rf"{_CLAUSE_START}(?:is|are|does|has) \w",
    r"\bis (?:there|it possible)\b",
    rf"\b(?:can|could|does|has|did) {_SOMEONE}\b",
    rf"\b{_SOMEONE} (?:here )?(?:knows?|can|got|has|have|tried|uses?|using|help|familiar|ever|good at)\b",
    r"\bany (?:ideas?|suggestions?|help|tips?|advice|way|clues?)\b",
)
_REQUEST = _any_of(
    r"\bi(?:m| am|d)? (?:need|want|wanna|would like|like to|looking for|trying to|wonder)",
    r"\b(?:looking for (?:some|a|an)|have an? (?:\w+ )?question)\b",
    r"\b(?:wondering|(?:wanted|like) to know|need (?:some )?help|help me|help,? ple?a?[sz]|ple?a?[sz]e? help)",
)
_TROUBLE = _any_of(
    r"\b(?:cant|cannot|can not|couldnt|could not|unable to|wont|doesnt|does not|isnt|not able to) \w",
    r"\b(?:not|stopped|no longer|dont|didnt) (?:work|load|boot|start|show|respond|detect|recogni|found|connect)",
    r"\b(?:problems?|trouble|issues?|errors?|fail(?:s|ed|ing)?|crash(?:es|ed|ing)?|freez(?:es|ing)|hangs|stuck)\b",
    r"\b(?:is not \w+ing|still (?:asks|says|shows|gets?)|does nothing|nothing (?:happens|works|will))\b",
    r"\b(?:broken?|denied|refused|keeps \w+ing|black screen|no (?:sound|audio|space|internet)|is full|i lost)\b",
)
# "Can I ask a question?" and "is anybody here?" are made of these alone, and so are about nothing yet.
_EMPTY_WORDS = frozenset(
    """a about again all alive am an and any anybody anyone are around ask awake body bit can could day do does doing
    else evening everybody everyone folks for get give go goes going good got guys have hello help here hey hi how hows
    i im in is it just know little may me morning much my need ok on one people please pls plz possible problem
    question questions quick really small so some somebody someone something sorry that the there this to today u up
    what whats who why with you""".split()  # noqa: SIM905
)

_THANKS = _any_of(
    r"\b(?:thanks?|thankyou|thanx|thnx|thx|thks|tnx|ty|tyvm|cheers|danke|merci|gracias|grazie|obrigad[oa]|tak|tack)\b",
    r"спасибо|谢谢|感谢|ありがとう|감사|شكر|🙏",
)
_SUCCESS = _any_of(
    r"\b(?:that|it|this) (?:worked|works|did it|did the trick|was it|helped)\b",
    r"\b(?:works|working) (?:now|again|great|fine|perfectly|like a charm)\b",
    r"\b(?:fixed|solved|perfect|much better|you saved)\b",
)
_FAILURE = _any_of(
    r"\b(?:didnt|doesnt|dont|wont|not|isnt|never|hasnt) (?:\w+ )?(?:work|help|fix|solve|do)",
    r"\b(?:no luck|same (?:thing|error|problem|result)|already tried|tried that|anyways?|still|fails|thanks?,? but)\b",
)
_WITHDRAWAL = _any_of(r"\b(?:never ?mind|nvm|figured it out|(?:found|got|fixed|solved) it)\b")


def is_question(text: str) -> bool:
    """Whether a text asks something or reports trouble, and says what about.

    Example:
        >>> [is_question(text) for text in ("my wifi keeps dropping", "can I ask a question?", "good night")]
        [True, False, False]

    Args:
        text: A message's text, without the names that it opens with.
    """
    prose = _prose(text)
    topic_words = [word for word in _WORD.findall(prose.lower()) if word not in _EMPTY_WORDS]
    if topic_words and _QUESTION_WORDING.search(prose):
        return True
    has_topic = len(topic_words) >= MIN_TOPIC_WORDS
    return has_topic and any(cue.search(prose) for cue in (_QUESTION_MARK, _REQUEST, _TROUBLE))


def asks_back(text: str) -> bool:
    """Whether a reply only asks for more, as "which version do you have?" does.

    Args:
        text: The reply's text, without the names that it opens with.
    """
    prose = _prose(text)
    return bool(_QUESTION_MARK.search(prose) or _QUESTION_WORDING.match(prose))


def confirms(text: str) -> bool:
    """Whether an asker's message thanks for an answer or says that it worked.

    Args:
        text: The asker's message.
    """
    prose = _prose(text)
    return bool(_THANKS.search(prose) or _SUCCESS.search(prose)) and not _FAILURE.search(prose)


def rejects(text: str) -> bool:
    """Whether an asker's message says that an answer did not help.

    Args:
        text: The asker's message.
    """
    return bool(_FAILURE.search(_prose(text)))


def withdraws(text: str) -> bool:
    """Whether an asker's message says that no answer is needed any more.

    Args:
        text: The asker's message.
    """
    return bool(_WITHDRAWAL.search(_prose(text))) and not rejects(text)


def count_words(text: str) -> int:
    """How many words a text has. In scripts without spaces, each character counts as one.

    Args:
        text: Any text.
    """
    return len(_WORD.findall(text[:_CHARACTERS_READ]))


def _prose(text: str) -> str:
    """The text on one line. Links and code become one word, since their question marks ask nothing."""
    line = " ".join(text[:_CHARACTERS_READ].split())
    return _APOSTROPHE.sub("", _LINK_OR_CODE.sub("code", line))
