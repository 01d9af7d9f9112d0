"""The names and flags that the docs show are promises. After adding one, run this file to record it.

A line of `interface.txt` is a name and its promises: each argument's position, each default, each flag and each choice.
"""

import dataclasses
import inspect
import re
import tomllib
from pathlib import Path
from pkgutil import resolve_name
from runpy import run_path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version

import transformers_mpdrg as mp
from mpdrg.cli import VERBS
from transformers_mpdrg.em.options import EMOptions
from transformers_mpdrg.recipes.options import RunOptions

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("interface.txt")
API_ENTRY = re.compile(r"^::: transformers_mpdrg\.(\S+)\n(?:    options: (.*))?", re.M)
# The docs of release 1 imported from these modules.
RELEASED_PATHS = """
    chat.loading.read_messages core.schema.new_message metrics.links.link_metrics metrics.responses.response_metrics
    metrics.bootstrap.mean_interval metrics.bootstrap.ratio_interval metrics.bootstrap.response_intervals
    metrics.modules.export_metric metrics.modules.metric_path models.backbones.causal.PromptBackbone
    models.loading.BACKBONES models.structure.StructureModel report.curve.history_figure report.curve.plot_history
    report.page.write_thread_page report.page_links.link_with_candidates
"""


def public_objects():
    """What the API reference shows, by name."""
    names = []
    for name, options in API_ENTRY.findall((ROOT / "docs/api.md").read_text()):
        members = yaml.safe_load(options)["members"] if options else []
        names += [name, *(f"{name}.{member}" for member in members)]
    return {name: resolve_name(f"{mp.__name__}.{name}") for name in names}


def settings(*groups):
    """The defaults that these dataclasses declare themselves. Their other fields are transformers' own."""
    for group in groups:
        own = inspect.get_annotations(group)
        yield from (f"{field.name}={field.default!r}" for field in dataclasses.fields(group) if field.name in own)


def arguments(value):
    if value is mp.EMTrainingArguments:
        yield from settings(value, EMOptions)
    elif value is mp.AddresseeBartConfig:
        yield from settings(value)
    elif callable(value) and value not in (mp.ChatError, mp.Candidates):  # only the package makes these
        parameters = [p for p in inspect.signature(value).parameters.values() if not re.match("_|self$", p.name)]
        for position, parameter in enumerate(parameters, 1):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{position} {parameter.name}"
            elif parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty:
                yield parameter.name
            if parameter.default is not parameter.empty:
                yield f"{parameter.name}={getattr(parameter.default, '__name__', repr(parameter.default))}"


def commands(name, parser, shown):
    """A verb and its subcommands, each with those of its flags whose names are among the words `shown`."""
    flags = []
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for word, subparser in action.choices.items():
                yield from commands(f"{name} {word}", subparser, shown)
            continue
        for flag in action.option_strings:
            if action.dest != "help" and flag.lstrip("-") in shown:
                flags.append(flag)
                flags += [] if action.default in (None, False, []) else [f"{flag}={action.default}"]
                flags += [f"{flag} {choice}" for choice in action.choices or () if action.dest != "format"]
    yield name, flags


def interface():
    docs = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    shown = set(re.findall(r"[-`](\w+)", docs))
    found = {name: list(arguments(value)) for name, value in public_objects().items()}
    found["a recipe"] = list(settings(RunOptions))
    found["a format"] = list(resolve_name("transformers_mpdrg.chat.readers.READERS"))
    for verb in VERBS:
        found.update(
            commands(f"mpdrg {verb}", resolve_name(f"mpdrg.verbs.{verb.replace('-', '_')}").build_parser(), shown)
        )
    return found


def recorded():
    lines = (line.split("; ") for line in SNAPSHOT.read_text().splitlines())
    return {name: promises for name, *promises in lines}


def missing(these, among):
    gone = [name for name in these if name not in among]
    return gone + [f"{name}; {part}" for name in among for part in these.get(name, ()) if part not in among[name]]


def test_every_promise_is_kept():
    assert missing(recorded(), among=interface()) == []


def test_the_snapshot_has_every_name_and_flag():
    assert missing(interface(), among=recorded()) == [], f"Run `python {__file__}`."


@pytest.mark.parametrize(
    ("changed", "broken"),
    [
        (lambda a, b=1, c=2, *, d=3: None, []),
        (lambda a, b=2: None, ["f; b=1"]),
        (lambda a, c=2, b=1: None, ["f; 2 b"]),
        (lambda a, *, b=1: None, ["f; 2 b"]),
        (lambda x, b=1: None, ["f; 1 a"]),
    ],
)
def test_a_promise_may_only_widen(changed, broken):
    assert missing({"f": list(arguments(lambda a, b=1: None))}, among={"f": list(arguments(changed))}) == broken


def test_the_import_paths_of_release_1_still_work():
    assert all(resolve_name(f"{mp.__name__}.{path}") for path in RELEASED_PATHS.split())


def test_the_api_reference_has_every_export_with_a_docstring():
    public = public_objects()
    assert set(mp.__all__) - set(public) == {"__version__"}
    assert [name for name, value in public.items() if not value.__doc__] == []


def test_the_reference_lists_every_verb():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [verb for verb in VERBS if not re.search(rf"`mpdrg {verb}\b", reference)] == []


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.M)[1] == mp.__version__


def test_the_documented_settings_are_what_the_code_says():
    writer = run_path(str(ROOT / "docs/write_settings.py"))
    text = writer["PAGE"].read_text(encoding="utf-8")
    assert text == writer["up_to_date"](text), "Run `python docs/write_settings.py`."
    assert writer["up_to_date"](text.replace("| `lora_rank` |", "| `stale` |")) == text


def test_the_oldest_constraints_are_the_floors_of_the_metadata():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    pins = [line for line in (ROOT / "constraints-oldest.txt").read_text().splitlines() if not line.startswith("#")]

    def versions(lines, operator):
        bounds = [(r.name, bound) for r in map(Requirement, lines) for bound in r.specifier]
        return {name: Version(bound.version) for name, bound in bounds if bound.operator == operator}

    assert versions(pins, "==") == versions([*project["dependencies"], *extras], ">=")


if __name__ == "__main__":
    # A broken promise stays, and fails its test, until somebody deletes it and writes the upgrade step.
    today = interface()
    for name, promises in recorded().items():
        today[name] = list(dict.fromkeys([*today.get(name, ()), *promises]))
    SNAPSHOT.write_text("".join("; ".join([name, *promises]) + "\n" for name, promises in today.items()))
