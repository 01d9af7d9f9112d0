# The same, with the parser's links shown in the context.
extends: parser-only.yaml
show_links: true
max_context_length: 164
