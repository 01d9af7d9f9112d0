"""Keeps the released import paths working for modules that now live elsewhere."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "transformers_mpdrg.em.examples": "transformers_mpdrg.data.examples",
    "transformers_mpdrg.em.splitting": "transformers_mpdrg.data.splitting",
    "transformers_mpdrg.models.structure": "transformers_mpdrg.parsing.network.structure",
}


class MovedModules(MetaPathFinder, Loader):
    """An entry for `sys.meta_path` that answers an import of an old path with the module at the new one."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever `sys.modules` holds once the module has run.
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])
