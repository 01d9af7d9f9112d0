"""Linking a chat: `DiscourseParser`, and the rules, priors and scorers that it combines."""
