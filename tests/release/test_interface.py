"""The names and flags that the docs show are promises. After adding or widening one, run this file to record it."""

import ast
import dataclasses
import importlib
import inspect
import re
import tomllib
from itertools import chain
from pathlib import Path
from runpy import run_path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import transformers_mpdrg as mp
from mpdrg.cli import VERBS
from transformers_mpdrg.em.options import EMOptions, RunOptions

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("interface.txt")
CALL = re.compile(r"([\w.]+)\((.*)\)")
FLAG = re.compile(r"(mpdrg .+?)(?: \{(.*?)\})?( = .*)?")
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
    if dataclasses.is_dataclass(value) and value is not mp.Candidates:  # most of its fields are transformers' own
        own = vars(value).get("__annotations__", {})
        return f"{name}({', '.join(f'{f.name}={f.default!r}' for f in dataclasses.fields(value) if f.name in own)})"
    untyped = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
    return re.sub(" at 0x[0-9a-f]+", "", f"{name}{inspect.Signature(untyped)}")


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
    docs = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    shown = {"__call__", *mp.__all__, *chain(*DOCUMENTED.values()), *re.findall(r"[.`](\w+)", docs)}
    lines = [describe(name, value) for name, value in public_objects() if name.rpartition(".")[2] in shown]
    for options in (RunOptions, EMOptions):
        lines += [f"{options.__name__}.{field.name} = {field.default!r}" for field in dataclasses.fields(options)]
    for verb in VERBS:
        lines += flags(f"mpdrg {verb}", importlib.import_module(f"mpdrg.{verb.replace('-', '_')}").build_parser())
    return lines


def parameters(signature):
    """The positional and the keyword-only parameters, each as {name: default or None}; and the stars."""
    signature = re.sub(r"<[^<>]*>", lambda shown: repr(shown[0]), signature)  # a default such as <built-in function>
    parsed = ast.parse(f"lambda {signature}: None").body[0].value.args
    positional = parsed.posonlyargs + parsed.args
    defaults = [None] * (len(positional) - len(parsed.defaults)) + parsed.defaults

    def by_name(arguments, values):
        return {argument.arg: value and ast.unparse(value) for argument, value in zip(arguments, values, strict=True)}

    stars = {star for star, argument in (("*", parsed.vararg), ("**", parsed.kwarg)) if argument}
    return by_name(positional, defaults), by_name(parsed.kwonlyargs, parsed.kw_defaults), stars


def takes_every_call(signature, promised):
    positional, keywords, stars = parameters(signature)
    old_positional, old_keywords, old_stars = parameters(promised)
    # Under a promised *args, a new positional parameter would take what used to go there.
    leading = list(positional) if "*" in old_stars else list(positional)[: len(old_positional)]
    new, old = positional | keywords, old_positional | old_keywords
    return (
        leading == list(old_positional)
        and stars >= old_stars
        and all(name in new and default in (None, new[name]) for name, default in old.items())
        and all(default is not None for name, default in new.items() if name not in old)
    )


def keeps(line, promise):
    """Whether `line` is `promise`, or only widens it: with optional arguments, or with more choices."""
    if (call := CALL.fullmatch(line)) and (old := CALL.fullmatch(promise)):
        return call[1] == old[1] and takes_every_call(call[2], old[2])
    if (flag := FLAG.fullmatch(line)) and (old := FLAG.fullmatch(promise)) and old[2]:
        takes_every_choice = not flag[2] or set(flag[2].split(",")) >= set(old[2].split(","))
        return flag.group(1, 3) == old.group(1, 3) and takes_every_choice
    return line == promise


def broken(promises, today):
    return [promise for promise in promises if promise not in today and not any(keeps(line, promise) for line in today)]


def test_every_promise_is_kept():
    assert broken(SNAPSHOT.read_text().splitlines(), interface()) == []


def test_the_snapshot_has_every_name_and_flag():
    promises = SNAPSHOT.read_text().splitlines()
    assert [line for line in interface() if line not in promises] == [], f"Run `python {__file__}`."


@pytest.mark.parametrize(
    ("promise", "wider", "breaks"),
    [
        ("f(a, b=1)", "f(a=0, b=1, c=2, *, d=3)", ["g(a, b=1)", "f(a, b=2)", "f(a, b)", "f(a, *, b=1)", "f(a)"]),
        ("f(a, b=1)", "f(a, b=1, **more)", ["f(a, c=2, b=1)", "f(a, b=1, *, c)", "f(x, b=1)"]),
        ("f(*rest, **more)", "f(*rest, a=None, **more)", ["f(a=None, *rest, **more)", "f(*rest)"]),
        ("mpdrg v --f {a,b} = a", "mpdrg v --f {a,c,b} = a", ["mpdrg v --f {a,c} = a", "mpdrg v --f {a,b} = b"]),
        ("mpdrg v --f {a}", "mpdrg v --f", ["mpdrg v --g {a}", "mpdrg w --f {a}"]),
        ("mpdrg v --f", "mpdrg v --f", ["mpdrg v --f {a}", "mpdrg v --f = 1"]),
    ],
)
def test_a_promise_may_only_widen(promise, wider, breaks):
    assert keeps(wider, promise)
    assert [line for line in breaks if keeps(line, promise)] == []


def test_every_public_name_has_a_docstring():
    assert [name for name, value in public_objects() if not value.__doc__] == []


def test_the_reference_lists_every_export_verb_and_training_option():
    reference = (ROOT / "docs/reference.md").read_text()
    options = [field.name for group in (RunOptions, EMOptions) for field in dataclasses.fields(group)]
    names = [*mp.__all__, *options, *(f"mpdrg {verb}" for verb in VERBS)]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


def test_the_documented_settings_are_what_the_code_says():
    writer = run_path(str(ROOT / "docs/write_settings.py"))
    for page in writer["PAGES"]:
        text = page.read_text(encoding="utf-8")
        assert text == writer["up_to_date"](text), "Run `python docs/write_settings.py`."
        assert writer["up_to_date"](text.replace("`lora_rank`", "`stale`")) == text


def test_the_oldest_constraints_are_the_floors_of_the_metadata():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    pins = [line for line in (ROOT / "constraints-oldest.txt").read_text().splitlines() if not line.startswith("#")]

    def versions(lines, operator):
        bounds = [(r.name, bound) for r in map(Requirement, lines) for bound in r.specifier]
        return {name: Version(bound.version) for name, bound in bounds if bound.operator == operator}

    assert versions(pins, "==") == versions([*project["dependencies"], *extras], ">=")


if __name__ == "__main__":
    # A broken promise stays, and fails its test, until somebody deletes its line and writes the upgrade step.
    SNAPSHOT.write_text("\n".join([*interface(), *broken(SNAPSHOT.read_text().splitlines(), interface())]) + "\n")
