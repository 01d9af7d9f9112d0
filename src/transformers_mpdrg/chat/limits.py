"""Sizes past which input is refused. They lie far above real chats, and docs/formats.md lists them."""

MESSAGE_CHARACTERS = 1_000_000
LINE_CHARACTERS = 4 * MESSAGE_CHARACTERS
RECORD_CHARACTERS = 64_000_000
# Keys, values and brackets. Each takes up to about 100 bytes in memory, however short it is in the file.
RECORD_ITEMS = 2_000_000
JSON_DEPTH = 100
UNPACKED_BYTES = 50 * 10**9
ARCHIVE_ENTRIES = 1_000_000
# Chat shrinks about 10 to 100 times, and deflate cannot do much better than 1,000.
COMPRESSION_RATIO = 500
COMPRESSION_RATIO_ABOVE_BYTES = 100 * 10**6
