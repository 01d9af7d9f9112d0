"""Keeps a reply from notifying a whole room."""

import re

_ZERO_WIDTH_SPACE = "\u200b"
# Each pattern ends where a break stops the platform from reading a mention.
_MASS_MENTION = re.compile(
    "|".join(
        (
            r"@(?=everyone|here)",  # Discord takes these even inside a word
            r"(?<![^\W_])@(?=(?:channel|all|room|online)(?![^\W_]|[/-]\w))",  # Slack, Mattermost and Matrix
            r"@(?=\*\*(?:all|everyone|stream|channel|topic)\*\*|\*[^*\n]{1,100}\*)",  # Zulip, and its groups
            r"<(?=!(?:everyone|here|channel|group|subteam)\b)",  # Slack's own markup
            r"<(?=@&\d+>|users/all>)",  # a role on Discord, and everybody on Google Chat
        )
    ),
    re.IGNORECASE,
)


def without_mass_mentions(text: str) -> str:
    """The text with `@everyone` and its like broken by an invisible character, so that they read the same."""
    return _MASS_MENTION.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
