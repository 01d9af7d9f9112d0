"""Rewrites modules of this package to lie side by side, which is the only way that Hugging Face loads remote code."""

import ast
from collections.abc import Iterable, Mapping
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = "transformers_mpdrg"
# Names such as modeling.py would clash with a causal model's own code, or with the user's.
PREFIX = "mpdrg_"


def flatten(entries: Mapping[str, str]) -> dict[str, str]:
    """The code of some modules and of all that they import from this package, by flat module name.

    Args:
        entries: The flat name of each module to start from, by its dotted path in the package. Every other module is
            named after its path: `core.windows` becomes `mpdrg_core_windows`.
    """

    def flat_name(module: str) -> str:
        return entries.get(module, PREFIX + module.replace(".", "_"))

    flattened: dict[str, str] = {}
    waiting = list(entries)
    while waiting:
        module = waiting.pop()
        if flat_name(module) in flattened:
            continue
        lines = _path(module).read_text(encoding="utf-8").split("\n")
        for statement, imported in _own_imports(module, "\n".join(lines)):
            written = "." * statement.level + (statement.module or "")
            line = statement.lineno - 1
            lines[line] = lines[line].replace(f"from {written} import", f"from .{flat_name(imported)} import")
            waiting.append(imported)
        flattened[flat_name(module)] = "\n".join(lines)
    return flattened


def fetch_imports(modules: Iterable[str]) -> str:
    """Code to append to a flat module, so that whoever downloads it downloads `modules` too."""
    imports = "".join(f"    from .{module} import __name__ as _\n" for module in sorted(modules))
    return f"\n\nif False:  # Never run. A loader fetches only the files that it sees imported.\n{imports}"


def _path(module: str) -> Path:
    return Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")


def _own_imports(module: str, code: str) -> Iterable[tuple[ast.ImportFrom, str]]:
    """Each statement that imports from this package, with the dotted path of the module that it names."""
    folder = f"{PACKAGE}.{module}".rpartition(".")[0]
    for statement in ast.walk(ast.parse(code)):
        if not isinstance(statement, ast.ImportFrom):
            continue
        absolute = resolve_name("." * statement.level + (statement.module or ""), folder)
        package, _, imported = absolute.partition(".")
        if package != PACKAGE:
            continue
        if not imported or not _path(imported).is_file():
            raise ImportError(
                f"{_path(module)}, line {statement.lineno}: remote code cannot import from a folder. "
                "Write `from .module import name`."
            )
        yield statement, imported
