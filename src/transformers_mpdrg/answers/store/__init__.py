"""A memory's SQLite file, and how it follows the chat."""
