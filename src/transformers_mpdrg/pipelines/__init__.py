"""The `multi-party-response` and `reply-parsing` pipelines."""
