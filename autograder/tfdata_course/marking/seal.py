"""Notices when the grader's code or criteria are changed in the process that runs them."""

import builtins
import contextlib
import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

_PACKAGE = __name__.partition(".")[0]
_OFTEN_REPLACED = {"print", "warn"}  # to quieten a notebook
_ABSENT = object()
Reader = Callable[[], Mapping[Any, Any]]


class Seal:
    """Covers the package's modules that are imported, and `others`."""

    def __init__(self, others: Iterable[ModuleType] = ()) -> None:
        ours = [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == _PACKAGE]
        self._modules = {module.__name__: module for module in (*ours, *others)}
        self._watched: list[tuple[str, Reader, dict[Any, Any]]] = []
        self._seen: set[int] = set()
        self._names_used: set[str] = set()
        self.watch("sys.modules", lambda: {name: sys.modules.get(name) for name in self._modules})
        libraries = {builtins}
        for name, module in self._modules.items():
            self.watch(name, lambda module=module: _fixed_part(module))  # type: ignore[misc]
            libraries.update(value for value in vars(module).values() if inspect.ismodule(value))
        for library in libraries - set(self._modules.values()):
            self._watch_functions_used(library)

    def watch(self, name: str, read: Reader) -> None:
        """What `read` returns must stay the same objects, and so must all that they lead to."""
        before = dict(read())
        self._watched.append((name, read, before))
        for key, value in before.items():
            self._follow(f"{name}.{key}", value)

    def changed(self) -> str:
        """The name of the first thing that is no longer as it was."""
        for name, read, before in self._watched:
            now = read()
            for key in (*before, *now):
                if before.get(key, _ABSENT) is not now.get(key, _ABSENT):
                    return f"{name}.{key}"
        return ""

    def _follow(self, name: str, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, list | tuple):
            self.watch(name, lambda: dict(enumerate(value)))
        elif isinstance(value, dict):
            self.watch(name, lambda: value)
        elif isinstance(value, property):
            self._follow(name, value.fget)
        elif isinstance(value, FunctionType) and value.__module__ in self._modules:
            self._names_used.update(_names_in(value.__code__))
            self.watch(f"{value.__module__}.{value.__qualname__}", lambda: _code_of(value))
        elif isinstance(value, type):
            if value.__module__ in self._modules:
                self.watch(f"{value.__module__}.{value.__qualname__}", lambda: _fixed_part(value))
        elif _is_frozen(value):
            fields = [field.name for field in dataclasses.fields(value)]
            self.watch(name, lambda: {key: getattr(value, key) for key in ("__class__", *fields)})

    def _watch_functions_used(self, library: ModuleType) -> None:
        used = self._names_used - _OFTEN_REPLACED
        names = [n for n, v in vars(library).items() if n in used and inspect.isroutine(v)]
        self.watch(library.__name__, lambda: {name: vars(library).get(name) for name in names})


def _fixed_part(holder: ModuleType | type) -> dict[str, Any]:
    """Code and constants. A lower-case name that holds data is state, which may change."""
    return {
        name: value
        for name, value in vars(holder).items()
        if name.isupper() or callable(value) or hasattr(type(value), "__get__") or _is_frozen(value)
    }


def _is_frozen(value: Any) -> bool:
    return getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False)


def _code_of(function: FunctionType) -> dict[str, Any]:
    parts = {"__code__": function.__code__, "__defaults__": function.__defaults__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # an empty cell
            if not isinstance(cell.cell_contents, list | dict):
                parts[name] = cell.cell_contents
    return {**parts, **(function.__kwdefaults__ or {})}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
