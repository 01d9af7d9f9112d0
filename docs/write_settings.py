"""Rewrites the settings in settings.md from the code: `python docs/write_settings.py`.

Each table follows a line `<!-- from NAME -->`. NAME is a dataclass of options, a function that adds flags to a parser,
or a class or function whose docstring has `Args:`. Further words on that line choose some of its settings.
"""

import argparse
import dataclasses
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

PAGE = Path(__file__).with_name("settings.md")
MARKED_TABLE = re.compile(r"^(<!-- from (.+) -->\n)(?:\|.*\n)*", re.M)
NO_DEFAULT = (None, (), inspect.Parameter.empty)


def from_fields(options):
    """The fields that a dataclass declares itself, with their help."""
    for field in dataclasses.fields(options):
        if field.name in inspect.get_annotations(options):
            yield field.name, field.default, with_choices(field.metadata["help"], field.metadata.get("choices"))


def from_flags(add_arguments):
    """The flags that a function adds to a parser, with their help."""
    parser = argparse.ArgumentParser(add_help=False)
    add_arguments(parser)
    for action in parser._actions:
        sentence = f"{action.help[0].upper()}{action.help[1:]}."
        # With a metavar in their place, the help lists the choices itself.
        yield action.dest, action.default, with_choices(sentence, None if action.metavar else action.choices)


def from_docstring(function):
    """The optional arguments of a class or function, with what its docstring says of each."""
    parameters = inspect.signature(function).parameters
    section = re.search(r"^Args:\n((?: {4}.*\n?)+)", inspect.getdoc(function), re.M)[1]
    for name, meaning in re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", section, re.M):
        parameter = parameters[name]
        if parameter.default is not parameter.empty or parameter.kind is parameter.VAR_KEYWORD:
            yield name, parameter.default, meaning


def with_choices(meaning, choices):
    return f"{meaning} One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else meaning


def table(name, *chosen):
    source = resolve_name(name)
    if dataclasses.is_dataclass(source):
        settings = from_fields(source)
    elif source.__name__.startswith("add_"):
        settings = from_flags(source)
    else:
        settings = from_docstring(source)
    rows = {}
    for setting, default, meaning in settings:
        shown = "" if default in NO_DEFAULT else f"`{default}`"
        cell = " ".join(meaning.split()).replace("|", r"\|")
        rows[setting] = f"| `{setting}` | {shown} | {cell} |\n"
    return "| Setting | Default | Meaning |\n|---|---|---|\n" + "".join(rows[setting] for setting in chosen or rows)


def up_to_date(text):
    """The page's text, with its settings as the code has them now."""
    return MARKED_TABLE.sub(lambda found: found[1] + table(*found[2].split()), text)


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
