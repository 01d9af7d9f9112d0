"""One module a verb, each with `build_parser` for its flags and `run`."""
