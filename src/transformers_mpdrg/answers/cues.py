"""Tells from its wording whether a message asks something, or reports how an answer worked out.

Question marks and the common words for thanks count in many languages. The other cues are English. Each
function takes a text without the names that it opens with.
"""

import re

from ..core.mentions import UNSPACED

MIN_TOPIC_WORDS = 2
_CHARACTERS_READ = 2000
# Words that start alike, such as "install" and "installing", count as the same.
_STEM_CHARACTERS = 5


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
    r"\bis (?:there \w|it possible\b)",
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
# These have the words of a question or of trouble, and are neither.
_REMARK = _any_of(
    r"\b(?:no|not an?|without|zero|never had)(?: (?:any|an?|more|real|big|further))* (?:problem|issue|error|trouble)s?",
    r"\b(?:cant|cannot|couldnt) (?:wait|believe|complain|agree|argue|hurt|go wrong|beat|blame|make it to|thank)",
    r"\b(?:doesnt|does not|wont) (?:matter|hurt)\b|\b(?:i|we) wont\b|\b(?:this|that) isnt an?\b",
    r"\b(?:biggest|main|real|only|good|same old) (?:problem|issue)s?\b|\blet me (?:see|check)\b[^.?!]*",
    r"\b(?:thats|heres|(?:this|that|here) is|shows|explains|i (?:\w+ly |just )?(?:know|\w+ out)) (?:how|where)\b",
    r"\bi(?:d)? (?:want|would like|like) to (?:thank|say|share|welcome|announce)\b|\bwho (?:knew|cares)\W*",
    r"\b(?:all|and|but|so) (?:is|are|has|does) (?:well|good|fine|now|not|also|been|still|very)\b",
)
_SOLVED = (
    r"\b(?:i|we)(?:ve| have)?(?: just| finally)? (?:fixed|solved|resolved|sorted)\b"
    r"|\b(?:problem|issue|is|its|all) (?:now )?(?:fixed|solved|resolved|sorted)\b"
    r"|(?<!not )(?<!nt )(?<!nothing )\b(?:works|working|all good)(?: fine)? (?:now|again)\b"
    r"|\bgot it (?:working|to work)\b|\bfound the (?:problem|issue|cause|answer|solution|fix|bug)\b"
)
# Trouble that was told before "I fixed it" is over. A further clause may tell of more.
_UP_TO_SOLVED = _any_of(rf"^.*(?:{_SOLVED}).*?(?=[.,;!]| but | and now |$)")
# "Can I ask a question?" and "is anybody here?" are made of these alone, and so are about nothing yet.
_EMPTY_WORDS = frozenset(
    """a about again all alive am an and any anybody anyone are around ask awake body bit can could day do does doing
    else evening everybody everyone folks for get give go goes going good got guys have hello help here hey hi
    how hows i idea ideas im in is it just know little may me morning much my need ok on one people please pls
    plz possible problem question questions quick really small so some somebody someone something sorry
    suggestions that the there this to today u up what whats who why with you""".split()  # noqa: SIM905
)

_TO_THE_ROOM = _any_of(
    rf"\b{_SOMEONE}\b",
    r"^\W*(?:hi|hey|hello)\b",
    r"\b(?:how to|where (?:to|is|are)|is there an?|is it possible|the best)\b",
)
_FIRST_PERSON = _any_of(r"\b(?:i|im|ive|my|we|our)\b")
_REFERS_BACK = _any_of(r"\b(?:you|your|youre|u|ur|that|same|too|also|mean)\b")

_THANKS = _any_of(
    r"\b(?:thanks?|thankyou|thanx|thnx|thx|thks|tnx|ty|tyvm|cheers|danke|merci|gracias|grazie|obrigad[oa]|tak|tack)\b",
    r"спасибо|谢谢|感谢|ありがとう|감사|شكر|🙏",
)
_EMPTY_THANKS = _any_of(
    rf"\b(?:no|nope|nah|non|nein|nej|нет)\W+(?:{_THANKS.pattern})",
    rf"(?:{_THANKS.pattern})(?: you)?,? (?:for nothing|in advance|no\W*$)|заранее спасибо",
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
_SMALL_TALK = _any_of(
    r"^\W*(?:(?:hi|hello|hey|(?:good )?(?:morning|evening|night))(?: \w+)?|lol|(?:ha)+|hm+|oh|ah|wow|ugh|brb|\+1)\W*$",
    r"^\W*(?:me too|same (?:here|problem|issue|question)|no (?:idea|clue)|good question)(?: \w+)?\W*$",
)
_NO_HELP = _any_of(
    r"^!",  # a command to a bot, whose reply is the answer
    _SMALL_TALK.pattern,
    r"^\W*(?:np|yw|ok|okay|cool|nice|good|great|same|yes|yeah|yep|no|nope|sure|oops|heh|wait|thanks|:p|:d)?\W*$",
    r"\b(?:no (?:idea|clue|problem|prob|worries)|(?:dont|do not) know|dunno|not sure|youre welcome|good luck)\b",
    r"\b(?:me too|same (?:here|problem|issue)|just ask|ask to ask|be patient|one sec|hold on|let me (?:check|look))\b",
    r"\b(?:pastebin|paste (?:it|the|your|us)|(?:show|tell) (?:us|me)|more (?:details|info|specific)|elaborate)",
    r"\b(?:details,? please|what exactly|google (?:it|is)|off-?topic|(?:watch|mind) (?:the|your) language)\b",
    r"\b(?:dont flood|repeat your question|please specify)\b",
)
_ACTION = (
    "add|boot|change|check|choose|click|create|delete|disable|download|edit|enable|go to|hold|install|look|make|mount"
    "|open|press|put|read|reboot|reinstall|remove|restart|right.click|run|see|select|set|switch|try|turn|type|update|use"
)
_INSTRUCTION = _any_of(
    rf"(?:^|[.,:;!] )\W*(?:(?:just|then|so|first|now|or|maybe|simply) )?(?:{_ACTION}) \S",
    rf"\b(?:you|u)(?:ll| will| might| may)? (?:can|could|should|need to|have to|want to|must) (?:\w+ )?(?:{_ACTION})\b",
    r"\b(?:i(?:d| would)? (?:recommend|suggest)|(?:you|u)(?:ll| will)? (?:need|want))\b",
)
# A link, code, a command with its flag, a path, or a way through menus.
_SOMETHING_TO_TYPE = _any_of(r"https?://|`|\bsudo \w", r"\w --?[a-z]", r"(?:^|\s)~?/\.?\w+/", r"\w ?-?> ?\w+.*> ?\w")
_SUGGESTION = _any_of(r"\b(?:(?:have|did) (?:you|u) tr(?:y|ied)|why not|how about) (?!it\b|that\b|this\b)\w")
_CARRIES_ON = _any_of(r"^\W*(?:or|and|but|then|so|also|its?|thats?|they|ok|okay|ah|oh|well|yeah|good|hm+|i|im)\b")
_WITHDRAWAL = _any_of(
    r"\b(?:never ?mind|nvm|ignore (?:me|that)|(?<!nt )(?<!not )(?:figured|worked) (?:it|this|that) out)\b",
    r"(?<!nt )(?<!not )\b(?:found|got|fixed|solved|sorted) it\b(?! from)|^\W*(?:fixed|solved|resolved|sorted)\b",
    r"(?<!не )(?<!pas )(?<!nicht )(?<!no )\b(?:разобрал(?:ся|ась)|решено|вопрос снят|résolu|gelöst|resuelto)\b",
    _SOLVED,
)


def is_question(text: str) -> bool:
    """Whether a text asks something or reports trouble, and says what about.

    Examples:
        >>> [is_question(text) for text in ("my wifi keeps dropping", "can I ask a question?", "good night")]
        [True, False, False]
    """
    prose = _REMARK.sub("", _prose(text))
    topic_words = _topic_words(prose)
    if topic_words and _QUESTION_WORDING.search(prose):
        return True
    has_topic = len(topic_words) >= MIN_TOPIC_WORDS
    unsolved = _UP_TO_SOLVED.sub("", prose)
    return has_topic and bool(_QUESTION_MARK.search(prose) or _REQUEST.search(unsolved) or _TROUBLE.search(unsolved))


def asks_for_oneself(text: str) -> bool:
    """Whether a question stands alone and is about its writer's own need, as "how do I free up space?" is."""
    prose = _prose(text)
    is_own = _TO_THE_ROOM.search(prose) or _FIRST_PERSON.search(prose)
    return bool(is_own) and not _REFERS_BACK.search(prose) and is_question(text) and not gives_instruction(text)


def asks_back(text: str) -> bool:
    """Whether a reply only asks for more, as "which version do you have?" does."""
    prose = _prose(text)
    asks = _QUESTION_MARK.search(prose) or _QUESTION_WORDING.match(prose)
    _, _, after_question = prose.rpartition("?")
    return bool(asks) and not _SUGGESTION.search(prose) and not ("?" in prose and gives_instruction(after_question))


def is_small_talk(text: str) -> bool:
    """Whether a message is a bare greeting, a laugh or a "me too"."""
    return bool(_SMALL_TALK.search(_prose(text)))


def offers_no_help(text: str) -> bool:
    """Whether a reply is a greeting, a "me too", a "no idea" or a request for details."""
    return bool(_NO_HELP.search(_prose(text)))


def gives_instruction(text: str) -> bool:
    """Whether a reply says what to do, as "restart the router" does."""
    prose = _prose(text)
    return bool(_INSTRUCTION.search(prose) or _SUGGESTION.search(prose))


def has_something_to_type(text: str) -> bool:
    """Whether a reply gives a command, a path, a link or a way through menus."""
    return bool(_SOMETHING_TO_TYPE.search(text[:_CHARACTERS_READ]))


def carries_on(text: str) -> bool:
    """Whether a reply opens as the next step of a talk, with a word such as "then" or "it"."""
    return bool(_CARRIES_ON.search(_prose(text)))


def share_a_topic(first: str, second: str) -> bool:
    """Whether two texts have a word in common, other than those that any question has."""

    def stems(text: str) -> set[str]:
        return {word[:_STEM_CHARACTERS] for word in _topic_words(text[:_CHARACTERS_READ])}

    return not stems(first).isdisjoint(stems(second))


def confirms(text: str) -> bool:
    """Whether an asker's message thanks for an answer or says that it worked."""
    prose = _EMPTY_THANKS.sub("", _prose(text))
    return bool(_THANKS.search(prose) or _SUCCESS.search(prose)) and not _FAILURE.search(prose)


def rejects(text: str) -> bool:
    """Whether an asker's message says that an answer did not help."""
    return bool(_FAILURE.search(_prose(text)))


def withdraws(text: str) -> bool:
    """Whether an asker's message says that no answer is needed any more."""
    prose = _prose(text)
    return bool(_WITHDRAWAL.search(prose)) and not rejects(text) and not _QUESTION_MARK.search(prose)


def _topic_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text.lower()) if word not in _EMPTY_WORDS]


def _prose(text: str) -> str:
    """The text on one line. Links and code become one word, since their question marks ask nothing."""
    line = " ".join(text[:_CHARACTERS_READ].split())
    return _APOSTROPHE.sub("", _LINK_OR_CODE.sub("code", line))
