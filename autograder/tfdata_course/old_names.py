"""Import paths that released notebooks use, and where each leads today."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# A package's entry covers its modules too.
_MODULES = {
    "display.lessons": "lessons.draw",
    "display.trace_viewer": "lessons.trace_viewer",
    "measure.devices": "simulation",
    "measure.rewrites": "lessons.rewrites",
    "measure.training": "lessons.training",
    "measure.watching": "lessons.watching",
}
_FUNCTIONS = {
    "display.lessons.capstone.hose": "slowest_stage",
    "display.lessons.first_pipeline.plumbing": "stages",
    "display.lessons.parallel_map.launderette": "parallel_calls",
    "display.lessons.python_batching.building_site": "loader_and_model",
    "display.lessons.shuffling.buffer_at_work": "shuffle_buffer",
}


def _new_name(name: str) -> str | None:
    for old, new in _MODULES.items():
        if f"{name}.".startswith(f"{__package__}.{old}."):
            return name.replace(old, new, 1)
    return None


class _Importer:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not (new := _new_name(name)):
            return None
        return ModuleSpec(name, self, is_package=hasattr(import_module(new), "__path__"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = vars(import_module(str(_new_name(module.__name__))))
        # A package's modules are left out, so that each is imported by its old path too.
        kept = (name for name in new if name[0] != "_" and not isinstance(new[name], ModuleType))
        vars(module).update({name: new[name] for name in kept})
        for old, name in _FUNCTIONS.items():
            home, _, old_name = f"{__package__}.{old}".rpartition(".")
            if home == module.__name__:
                setattr(module, old_name, new[name])


def install() -> None:
    sys.meta_path.insert(0, _Importer())
