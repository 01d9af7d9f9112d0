"""The public names and flags are promises. After adding one, run this file to write the snapshot again."""

import dataclasses
import importlib
import inspect
import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

import transformers_mpdrg as mp
from mpdrg.cli import VERBS
from transformers_mpdrg.em.options import EMOptions, RunOptions

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("interface.txt")
# Beside the exports, the docs name these.
DOCUMENTED = {
    "chat.loading": ["read_messages"],
    "metrics.bootstrap": ["mean_interval", "ratio_interval", "response_intervals"],
    "metrics.modules": ["export_metric"],
    "models.structure": ["StructureModel"],
    "report.curve": ["history_figure", "plot_history"],
    "report.page": ["write_thread_page"],
    "report.page_links": ["link_with_candidates"],
}


def public_objects():
    """Each public class and function, and the public methods and properties that our own classes define."""
    found = {name: getattr(mp, name) for name in mp.__all__ if name != "__version__"}
    for module, names in DOCUMENTED.items():
        found |= {f"{module}.{n}": getattr(importlib.import_module(f"{mp.__name__}.{module}"), n) for n in names}
    for name, value in sorted(found.items()):
        yield name, value
        ours = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith(mp.__name__)]
        for member in sorted({key for base in ours for key in vars(base) if key[0] != "_" or key == "__call__"}):
            attribute = getattr(value, member, None)
            if inspect.isroutine(attribute) or isinstance(attribute, property):
                yield f"{name}.{member}", attribute


def describe(name, value):
    if isinstance(value, property) or (inspect.isclass(value) and issubclass(value, Exception)):
        return name
    if dataclasses.is_dataclass(value):  # most of its fields are transformers' own
        own = vars(value).get("__annotations__", {})
        return f"{name}({', '.join(f'{f.name}={f.default!r}' for f in dataclasses.fields(value) if f.name in own)})"
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def flags(command, parser):
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for name, subparser in action.choices.items():
                yield from flags(f"{command} {name}", subparser)
        elif action.dest != "help":
            choices = f" {{{','.join(action.choices)}}}" if action.choices else ""
            default = "" if action.default in (None, False, []) else f" = {action.default}"
            yield f"{command} {'/'.join(action.option_strings) or action.dest.upper()}{choices}{default}"


def interface():
    lines = [describe(name, value) for name, value in public_objects()]
    for options in (RunOptions, EMOptions):
        lines += [f"{options.__name__}.{field.name} = {field.default!r}" for field in dataclasses.fields(options)]
    for verb in VERBS:
        lines += flags(f"mpdrg {verb}", importlib.import_module(f"mpdrg.{verb.replace('-', '_')}").build_parser())
    return lines


def test_the_interface_is_the_released_one():
    assert interface() == SNAPSHOT.read_text().splitlines()


def test_every_public_name_has_a_docstring():
    assert [name for name, value in public_objects() if not value.__doc__] == []


def test_the_reference_lists_every_export_verb_and_training_option():
    reference = (ROOT / "docs/reference.md").read_text()
    options = [field.name for group in (RunOptions, EMOptions) for field in dataclasses.fields(group)]
    names = [*mp.__all__, *options, *(f"mpdrg {verb}" for verb in VERBS)]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


def test_the_oldest_constraints_are_the_floors_of_the_metadata():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    pins = [line for line in (ROOT / "constraints-oldest.txt").read_text().splitlines() if not line.startswith("#")]

    def versions(lines, operator):
        bounds = [(r.name, bound) for r in map(Requirement, lines) for bound in r.specifier]
        return {name: Version(bound.version) for name, bound in bounds if bound.operator == operator}

    assert versions(pins, "==") == versions([*project["dependencies"], *extras], ">=")


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(interface()) + "\n")
