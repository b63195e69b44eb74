"""The old names of modules and classes, which users' pickles still refer to."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each old module, and the modules that now hold its classes.
_MOVED = {
    "learn.boosting": ["learn.ripper.boosting"],
    "learn.evolution": ["learn.network.evolution"],
    "model.decision": ["model.decisions"],
    "model.model": ["trained_model"],
    "model.record": ["model.training"],
    "model.rules": ["model.conditions", "model.stages", "model.rule_set"],
    "table.features": ["features.feature"],
}
# Each renamed class, by its new name. Its module must be listed above.
_OLD_NAMES = {"ExpectedValue": "Saving", "SizeResult": "Shorter", "TrainingInfo": "Record"}


class _Importer:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        moved = _MOVED.get(old) if package == "rareboost" else None
        return ModuleSpec(name, self, loader_state=moved) if moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        alias = ModuleType(spec.name)
        for home in spec.loader_state:
            for name, value in vars(import_module(f"rareboost.{home}")).items():
                if not name.startswith("_"):
                    setattr(alias, _OLD_NAMES.get(name, name), value)
        return alias

    def exec_module(self, module: ModuleType) -> None:
        pass


sys.meta_path.append(_Importer())
