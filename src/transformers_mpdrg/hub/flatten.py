"""Rewrites modules of this package to lie side by side, which is the only way that Hugging Face loads remote code."""

import ast
import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = "transformers_mpdrg"
# Names such as modeling.py would clash with a causal model's own code, or with the user's.
PREFIX = "mpdrg_"
_FOR_TYPE_CHECKERS = re.compile(r"^if TYPE_CHECKING:.*\n(?:\n* .*\n)+", re.MULTILINE)
_NEEDS_PACKAGE = "This needs the package transformers-mpdrg. Install it, and import it before you load the model."


def flatten(entries: Mapping[str, str]) -> dict[str, str]:
    """The code of some modules and of all that they import from this package at their top, by flat module name.

    What else a function imports is left to the installed package.

    Args:
        entries: The flat name of each module to start from, by its dotted path in the package. Every other module is
            named after its path: `core.windows` becomes `mpdrg_core_windows`.
    """
    names, waiting = dict(entries), list(entries)
    while waiting:
        for statement, imported in _own_imports(waiting.pop()):
            if statement.col_offset == 0 and imported not in names:
                names[imported] = PREFIX + imported.replace(".", "_")
                waiting.append(imported)
    return {name: _rewritten(module, names) for module, name in names.items()}


def _rewritten(module: str, flat_names: Mapping[str, str]) -> str:
    lines = _source(module).split("\n")
    for statement, imported in reversed(_own_imports(module)):
        first, indent = statement.lineno - 1, " " * statement.col_offset
        if imported in flat_names:
            written = "." * statement.level + (statement.module or "")
            lines[first] = lines[first].replace(f"from {written} import", f"from .{flat_names[imported]} import")
        else:
            # Outside a `try`, transformers would refuse the whole file where the package is missing.
            lines[first : statement.end_lineno] = [
                f"{indent}try:",
                f"{indent}    {ast.unparse(ast.ImportFrom(f'{PACKAGE}.{imported}', statement.names, 0))}",
                f"{indent}except ImportError as error:",
                f'{indent}    raise ImportError("{_NEEDS_PACKAGE}") from error',
            ]
    return "\n".join(lines)


def fetch_imports(modules: Iterable[str]) -> str:
    """Code to append to a flat module, so that whoever downloads it downloads `modules` too."""
    imports = "".join(f"    from .{module} import __name__ as _\n" for module in sorted(modules))
    return f"\n\nif False:  # Never run. A loader fetches only the files that it sees imported.\n{imports}"


def _path(module: str) -> Path:
    return Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")


@cache
def _own_imports(module: str) -> list[tuple[ast.ImportFrom, str]]:
    """Each statement that imports from this package, in order, with the dotted path of the module that it names."""
    folder = f"{PACKAGE}.{module}".rpartition(".")[0]
    found = []
    for statement in ast.walk(ast.parse(_source(module))):
        if not isinstance(statement, ast.ImportFrom):
            continue
        absolute = resolve_name("." * statement.level + (statement.module or ""), folder)
        package, _, imported = absolute.partition(".")
        if package != PACKAGE:
            continue
        if statement.col_offset == 0 and not (imported and _path(imported).is_file()):
            raise ImportError(
                f"{_path(module)}: remote code cannot import from the folder {absolute}. "
                "Write `from .module import name`."
            )
        found.append((statement, imported))
    return sorted(found, key=lambda pair: pair[0].lineno)


@cache
def _source(module: str) -> str:
    """A module's code, without the imports that only a type checker reads. A loader would demand their packages."""
    return _FOR_TYPE_CHECKERS.sub("", _path(module).read_text(encoding="utf-8"))
