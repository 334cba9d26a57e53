"""Import paths that released notebooks use, and where each leads today."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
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
# By the module of `display.lessons` that had them; they lead into `lessons`.
_FUNCTIONS = {
    "capstone.hose": "draw.capstone.slowest_stage",
    "caching.epochs_of": "released.epochs_of",
    "first_pipeline.epoch_times": "released.epoch_times",
    "first_pipeline.plumbing": "draw.first_pipeline.stages",
    "parallel_map.batch_size_sweep": "released.batch_size_sweep",
    "parallel_map.launderette": "draw.parallel_map.parallel_calls",
    "parallel_map.worker_sweep": "released.worker_sweep",
    "python_batching.building_site": "draw.python_batching.loader_and_model",
    "python_batching.learning_curves": "released.learning_curves",
    "shuffling.buffer_at_work": "draw.shuffling.shuffle_buffer",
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
        for old, path in _FUNCTIONS.items():
            home, _, old_name = f"{__package__}.display.lessons.{old}".rpartition(".")
            if home == module.__name__:
                setattr(module, old_name, resolve_name(f"{__package__}.lessons.{path}"))


def install() -> None:
    sys.meta_path.insert(0, _Importer())
