"""Reading chats into the message table."""
