"""Small help chats with known links, for the tests of questions, exports and the memory."""


def linked_chat(*lines, conversation="help", start=None):
    """Messages from `(speaker, text, parent)`. Ids are positions; a parent of None starts a thread."""
    return [
        {
            "conversation": conversation,
            "id": str(position),
            "speaker": speaker,
            "text": text,
            "time": None if start is None else start + 60 * position,
            "reply_to": [] if parent is None else [str(parent)],
        }
        for position, (speaker, text, parent) in enumerate(lines)
    ]


def office_chat(*more):
    """Two solved questions, with ids that are no positions and with display names. Dario's answer holds a key."""
    lines = (
        ("ines", "how do I connect to the office vpn?", None),
        ("yemi", "run `vpnctl up office` in a terminal", 0),
        ("ines", "thanks, that worked", 1),
        ("ines", "how do I log in to the billing server?", None),
        ("dario", "run `billctl login --key SECRET` there", 3),
        ("ines", "thanks, that worked", 4),
        *more,
    )
    names = {"ines": "Ines Marsh", "yemi": "Yemi Bello", "dario": "Dario Kovac"}
    return [
        row
        | {
            "id": f"m{row['id']}",
            "reply_to": [f"m{id}" for id in row["reply_to"]],
            "speaker_name": names[row["speaker"]],
        }
        for row in linked_chat(*lines, start=1.7e9)
    ]


HELP_LINES = (
    ("ana", "how do I fix my wifi driver?", None),
    ("bo", "my printer is not working", None),
    ("cy", "ana: which wifi card is it?", 0),
    ("dee", "ana: reboot the wifi router twice", 0),
    ("eli", "ana: install the firmware package first", 0),
    ("ana", "eli: thanks, that worked", 4),
    ("fay", "where is the grub menu?", None),
    ("cy", "fay: hold shift while it boots", 6),
    ("gus", "good night everybody", None),
)
