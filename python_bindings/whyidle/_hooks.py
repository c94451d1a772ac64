"""Tells the recorder what PyTorch is doing on the host, which CUPTI cannot see.

This file is also embedded in libwhyidle.so, so it imports only the standard library and runs on
Python 3.9. It never imports torch: each module is patched as the job imports it. A patch that
does not fit the job's version of torch is left out, silently.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, Callable

Function = Callable[..., Any]

# The values of EventKind, in lib/events/event.hpp.
OPTIMIZER = 65
LOADER_FETCH = 66
LOADER_WORKERS = 67
LOADER_STARTUP = 68
CHECKPOINT_SAVE = 69
CHECKPOINT_LOAD = 70
COMPILE = 72


def _open_library(path: str) -> ctypes.PyDLL:
    # PyDLL keeps the GIL: letting go of it would cost far more than these calls do.
    library = ctypes.PyDLL(path)
    span = ctypes.c_uint64
    signatures: dict[str, tuple[Any, list[Any]]] = {
        "whyidle_span_begin": (span, [ctypes.c_int, ctypes.c_char_p, ctypes.c_uint64]),
        "whyidle_span_end": (None, [span]),
        "whyidle_set_watched": (None, [ctypes.c_int, ctypes.c_int]),
        "whyidle_on_gc": (None, [ctypes.c_wchar_p, ctypes.py_object]),
        "whyidle_yield_to_profiler": (None, []),
    }
    for name, (result, arguments) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class _ImportWatcher:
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
            self._on_import(module)

        if not isinstance(loader, type):
            loader.exec_module = exec_module


class _ThreadState(threading.local):
    optimizer_span = 0
    optimizer_depth = 0
    optimizer_steps = 0
    compile_span = 0


def _running_optimizer_steps(source_file: str | None) -> int:
    """How many calls of an optimizer's step are on this thread's stack."""
    count = 0
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        count += frame.f_code.co_name == "wrapper" and frame.f_code.co_filename == source_file
        frame = frame.f_back
    return count


class Hooks:
    """Every patch that is in place, and how to take it out again."""

    def __init__(self, library_path: str) -> None:
        self._library = _open_library(library_path)
        self._begin: Callable[[int, bytes, int], int] = self._library.whyidle_span_begin
        self._end: Callable[[int], None] = self._library.whyidle_span_end
        self._thread = _ThreadState()
        self._undo: list[Callable[[], None]] = []
        self._wrappers: list[Function] = []
        self._optimizer_handles: list[Any] = []
        self._patched: set[str] = set()
        self._patches: dict[str, Callable[[Any], None]] = {
            "torch.utils.data.dataloader": self._patch_loader,
            "torch.serialization": self._patch_checkpoints,
            "torch.optim.optimizer": self._hook_optimizer,
            "torch.amp.grad_scaler": self._patch_scaler,
            "torch.autograd.profiler": self._patch_profiler,
            "torch._dynamo.callback": self._patch_compile,
            "torch._dynamo": self._prepare_for_dynamo,
        }

    def install(self) -> None:
        watcher = _ImportWatcher(set(self._patches), self._on_import)
        sys.meta_path.insert(0, watcher)
        self._undo.append(lambda: sys.meta_path.remove(watcher))
        on_gc = self._library.whyidle_on_gc
        gc.callbacks.append(on_gc)
        self._undo.append(lambda: gc.callbacks.remove(on_gc))
        for name in self._patches:
            if name in sys.modules:
                self._on_import(sys.modules[name])

    def remove(self) -> None:
        # A wrapper that the job has kept a reference to, or wrapped in turn, goes on unseen.
        self._begin = lambda kind, name, detail: 0
        self._patched.clear()
        self._library.whyidle_set_watched(False, False)
        self._unhook_optimizer()
        while self._undo:
            with contextlib.suppress(Exception):
                self._undo.pop()()

    def _on_import(self, module: ModuleType) -> None:
        with contextlib.suppress(Exception):
            self._patches[module.__name__](module)
            self._patched.add(module.__name__)
            self._library.whyidle_set_watched(
                "torch.utils.data.dataloader" in self._patched,
                "torch.serialization" in self._patched,
            )
            self._hide_from_dynamo()

    def _replace(
        self, owner: Any, name: str, wrap: Callable[[Function], Function], alias_in: Any = None
    ) -> None:
        """Wraps `owner.name`, and the same function in `alias_in`, now or whenever it gets it."""
        original = getattr(owner, name)
        wrapper = functools.wraps(original)(wrap(original))
        self._wrappers.append(wrapper)

        def swap(old: Function, new: Function) -> None:
            for holder in (owner, alias_in):
                if holder is not None and vars(holder).get(name) is old:
                    setattr(holder, name, new)

        swap(original, wrapper)
        self._undo.append(lambda: swap(wrapper, original))

    def _as_span(self, kind: int, name: bytes) -> Callable[[Function], Function]:
        def wrap(original: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                span = self._begin(kind, name, 0)
                try:
                    return original(*args, **kwargs)
                finally:
                    self._end(span)

            return wrapper

        return wrap

    def _patch_loader(self, module: Any) -> None:
        def wrap_next(original: Function) -> Function:
            def __next__(iterator: Any) -> Any:
                if not getattr(iterator, "_num_workers", 0):
                    span = self._begin(LOADER_FETCH, b"DataLoader fetch", 0)
                elif getattr(iterator, "_num_yielded", 1):
                    span = self._begin(LOADER_WORKERS, b"DataLoader wait", 0)
                else:
                    span = self._begin(LOADER_STARTUP, b"DataLoader first batch", 0)
                try:
                    return original(iterator)
                finally:
                    self._end(span)

            return __next__

        self._replace(module._BaseDataLoaderIter, "__next__", wrap_next)
        self._replace(
            module.DataLoader, "__iter__", self._as_span(LOADER_STARTUP, b"DataLoader start")
        )

    def _patch_checkpoints(self, module: Any) -> None:
        torch = sys.modules.get("torch")
        self._replace(module, "save", self._as_span(CHECKPOINT_SAVE, b"torch.save"), torch)
        self._replace(module, "load", self._as_span(CHECKPOINT_LOAD, b"torch.load"), torch)

    def _hook_optimizer(self, module: Any) -> None:
        thread = self._thread

        def before(optimizer: Any, args: Any, kwargs: Any) -> None:
            # A step may call another: its parent class's, or that of an optimizer that it wraps.
            if thread.optimizer_depth and _running_optimizer_steps(module.__file__) > 1:
                thread.optimizer_depth += 1
                return
            self._end(thread.optimizer_span)  # Still open only if the last step raised.
            thread.optimizer_span = self._begin(OPTIMIZER, b"Optimizer.step", id(optimizer))
            thread.optimizer_depth = 1
            thread.optimizer_steps += 1

        def after(optimizer: Any, args: Any, kwargs: Any) -> None:
            thread.optimizer_depth = max(thread.optimizer_depth - 1, 0)
            if not thread.optimizer_depth:
                self._end(thread.optimizer_span)
                thread.optimizer_span = 0

        # Inside a compiled step, these must run as they are and not be traced.
        disable = getattr(sys.modules.get("torch._dynamo"), "disable", lambda hook: hook)
        hooks = disable(before), disable(after)
        self._unhook_optimizer()
        self._optimizer_handles = [
            module.register_optimizer_step_pre_hook(hooks[0]),
            module.register_optimizer_step_post_hook(hooks[1]),
        ]

    def _unhook_optimizer(self) -> None:
        while self._optimizer_handles:
            self._optimizer_handles.pop().remove()

    def _patch_scaler(self, module: Any) -> None:
        def wrap(original: Function) -> Function:
            def _maybe_opt_step(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
                steps = self._thread.optimizer_steps
                result = original(scaler, optimizer, *args, **kwargs)
                # After an overflow the optimizer is not called, but the iteration is a step.
                if self._thread.optimizer_steps == steps:
                    self._end(self._begin(OPTIMIZER, b"Optimizer.step (skipped)", id(optimizer)))
                return result

            return _maybe_opt_step

        self._replace(module.GradScaler, "_maybe_opt_step", wrap)

    def _patch_profiler(self, module: Any) -> None:
        def wrap(original: Function) -> Function:
            def _prepare_trace(*args: Any, **kwargs: Any) -> Any:
                self._library.whyidle_yield_to_profiler()
                return original(*args, **kwargs)

            return _prepare_trace

        self._replace(module.profile, "_prepare_trace", wrap)

    def _patch_compile(self, module: Any) -> None:
        """Patches the handler, because torch._dynamo.reset() forgets registered callbacks."""
        thread = self._thread

        def wrap_start(original: Function) -> Function:
            def run_start_callbacks(*args: Any, **kwargs: Any) -> Any:
                thread.compile_span = self._begin(COMPILE, b"torch.compile", 0)
                return original(*args, **kwargs)

            return run_start_callbacks

        def wrap_end(original: Function) -> Function:
            def run_end_callbacks(*args: Any, **kwargs: Any) -> Any:
                self._end(thread.compile_span)
                thread.compile_span = 0
                return original(*args, **kwargs)

            return run_end_callbacks

        self._replace(module.CompilationCallbackHandler, "run_start_callbacks", wrap_start)
        self._replace(module.CompilationCallbackHandler, "run_end_callbacks", wrap_end)

    def _prepare_for_dynamo(self, module: Any) -> None:
        if "torch.optim.optimizer" in self._patched:
            self._hook_optimizer(sys.modules["torch.optim.optimizer"])

    def _hide_from_dynamo(self) -> None:
        """Keeps torch.compile from compiling the wrappers' own frames."""
        skip_code = getattr(sys.modules.get("torch._dynamo.eval_frame"), "skip_code", None)
        while skip_code and self._wrappers:
            skip_code(self._wrappers.pop().__code__)


_installed: Hooks | None = None


def install(library_path: str | bytes) -> None:
    """Puts the hooks in place, reporting to the libwhyidle.so at `library_path`."""
    global _installed
    if _installed is None:
        _installed = Hooks(os.fsdecode(library_path))
        _installed.install()


def remove() -> None:
    """Leaves torch and the interpreter as they were."""
    global _installed
    if _installed is not None:
        _installed.remove()
        _installed = None
