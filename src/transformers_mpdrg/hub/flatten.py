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


def flatten(entries: Iterable[str], names: Mapping[str, str], replaced: Mapping[str, str]) -> dict[str, str]:
    """The code of some modules and of all that they import from this package at their top, by flat module name.

    What else a function imports is left to the installed package. Modules are given by dotted path. One that has no
    entry in `names` is named after its path, as in `mpdrg_core_windows`. `replaced` holds other code for some.
    """
    sources: dict[str, str] = {}
    waiting = list(entries)
    while waiting:
        module = waiting.pop()
        if module not in sources:
            sources[module] = code = replaced.get(module) or _source(module)
            waiting += [imported for statement, imported in _own_imports(module, code) if statement.col_offset == 0]
    flat_names = {module: names.get(module, PREFIX + module.replace(".", "_")) for module in sources}
    return {flat_names[module]: _rewritten(module, code, flat_names) for module, code in sources.items()}


def fetch_imports(modules: Iterable[str]) -> str:
    """Code to append to a flat module, so that whoever downloads it downloads `modules` too."""
    imports = "".join(f"    from .{module} import __name__ as _\n" for module in sorted(modules))
    return f"\n\nif False:  # Never run. A loader fetches only the files that it sees imported.\n{imports}"


def _rewritten(module: str, code: str, flat_names: Mapping[str, str]) -> str:
    lines = code.split("\n")
    for statement, imported in reversed(_own_imports(module, code)):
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


@cache
def _source(module: str) -> str:
    """A module's code, without the imports that only a type checker reads. A loader would demand their packages."""
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        raise ImportError(f"Remote code cannot import from the folder {module!r}. Write `from .module import name`.")
    return _FOR_TYPE_CHECKERS.sub("", path.read_text(encoding="utf-8"))


@cache
def _own_imports(module: str, code: str) -> list[tuple[ast.ImportFrom, str]]:
    """Each statement that imports from this package, in order, with the dotted path of the module that it names."""
    folder = f"{PACKAGE}.{module}".rpartition(".")[0]
    found = []
    for statement in ast.walk(ast.parse(code)):
        if isinstance(statement, ast.ImportFrom):
            absolute = resolve_name("." * statement.level + (statement.module or ""), folder)
            package, _, imported = absolute.partition(".")
            if package == PACKAGE:
                found.append((statement, imported))
    return sorted(found, key=lambda pair: pair[0].lineno)
