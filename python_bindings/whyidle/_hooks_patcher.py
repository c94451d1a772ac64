"""Wraps functions of modules that may not have been imported yet, and unwraps them again."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

Function = Callable[..., Any]


class ImportWatcher:
    """A finder that calls `on_import(module)` once a module in `names` has run."""

    def __init__(self, names: set[str], on_import: Callable[[ModuleType], None]) -> None:
        self._names = names
        self._on_import = on_import

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._names or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                with contextlib.suppress(Exception):
                    self._watch(spec.loader)
                return spec
        return None

    def _watch(self, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            # Some loaders serve many modules, so ours puts things back before anything can nest.
            with contextlib.suppress(Exception):
                del loader.exec_module
            execute(module)
            if self in sys.meta_path:
                self._on_import(module)

        if not isinstance(loader, type):
            loader.exec_module = exec_module


def _rebind_globals(replacements: dict[int, Function]) -> None:
    """Replaces objects, given by id, under whatever name any module has imported them."""
    for module in list(sys.modules.values()) if replacements else ():
        if issubclass(type(module), ModuleType):
            # Asked in the usual way, a lazy module would load itself.
            names = object.__getattribute__(module, "__dict__") or {}
            for name, value in list(names.items()):
                if id(value) in replacements:
                    names[name] = replacements[id(value)]


class Patcher:
    def __init__(self) -> None:
        self._methods: list[tuple[type, str, Function, Function]] = []
        self._functions: list[tuple[Function, Function]] = []
        self._seen_by_dynamo: list[Function] = []

    def wrap(self, owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
        """Wraps a function that the module or class `owner` defines, if this version has it."""
        original = vars(owner).get(name)
        if not callable(original):
            return
        wrapper = functools.wraps(original)(wrap(original))
        setattr(owner, name, wrapper)
        self._seen_by_dynamo.append(wrapper)
        if isinstance(owner, type):
            self._methods.append((owner, name, original, wrapper))
        else:
            self._functions.append((original, wrapper))

    def wrap_imported_names(self) -> None:
        """Reaches what `from module import function` bound before the function was wrapped."""
        _rebind_globals({id(original): wrapper for original, wrapper in self._functions})

    def hide_from_dynamo(self) -> None:
        """Keeps torch.compile from compiling the wrappers' own frames."""
        skip_code = getattr(sys.modules.get("torch._dynamo.eval_frame"), "skip_code", None)
        while skip_code and self._seen_by_dynamo:
            skip_code(self._seen_by_dynamo.pop().__code__)

    def unwrap_all(self) -> None:
        for owner, name, original, wrapper in self._methods:
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)
        _rebind_globals({id(wrapper): original for original, wrapper in self._functions})
