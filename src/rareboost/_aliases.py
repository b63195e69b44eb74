"""The old names of modules and classes, which users' pickles still refer to."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each old module, with its new name and the new names of any classes that were renamed in it.
_MOVED: dict[str, tuple[str, dict[str, str]]] = {
    "learn.boosting": ("learn.ripper.boosting", {}),
    "learn.evolution": ("learn.network.evolution", {}),
    "model.decision": ("model.decisions", {"Saving": "ExpectedValue"}),
    "model.model": ("trained_model", {}),
    "model.record": ("model.training", {"Record": "TrainingInfo", "Shorter": "SizeResult"}),
    "table.features": ("features.feature", {}),
}


class _Importer:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        moved = _MOVED.get(old) if package == "rareboost" else None
        return moved and ModuleSpec(name, self, loader_state=moved)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        (home, renamed), alias = spec.loader_state, ModuleType(spec.name)
        names = vars(import_module(f"rareboost.{home}"))
        vars(alias).update({name: names[name] for name in names if name[0] != "_"})
        vars(alias).update({old: names[new] for old, new in renamed.items()})
        return alias

    def exec_module(self, module: ModuleType) -> None:
        pass


def install_aliases() -> None:
    sys.meta_path.append(_Importer())
