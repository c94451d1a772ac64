"""Tells the recorder what PyTorch is doing on the host, which CUPTI cannot see.

The _hooks files are also embedded in libwhyidle.so, so they import only each other and the standard
library, and run on Python 3.9. They never import torch: each module is patched as the job imports
it. A patch that does not fit the job's version of a library is left out, silently.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import os
import sys
import threading
from types import ModuleType
from typing import Any, Callable

from ._hooks_checkpoints import CHECKPOINT_CALLS, CheckpointHooks
from ._hooks_library import COMPILE, Library
from ._hooks_loader import LoaderHooks
from ._hooks_optimizer import OptimizerHooks
from ._hooks_patcher import Function, ImportWatcher, Patcher
from ._hooks_profiler import ProfilerHooks


class _ThreadState(threading.local):
    compile_span = 0


class Hooks:
    """Every patch that is in place, and how to take it out again."""

    def __init__(self, library_path: str) -> None:
        self.users = 0
        self._library = Library(library_path)
        self._thread = _ThreadState()
        self._patcher = Patcher()
        self._optimizers = OptimizerHooks(self._library)
        self._patched: set[str] = set()
        patch_loader = functools.partial(LoaderHooks(self._library).patch, self._patcher)
        patch_checkpoints = functools.partial(CheckpointHooks(self._library).patch, self._patcher)
        profiler = ProfilerHooks(self._library)
        self._patches: dict[str, Callable[[Any], None]] = {
            "torch.utils.data.dataloader": patch_loader,
            **dict.fromkeys(CHECKPOINT_CALLS, patch_checkpoints),
            "torch.optim.optimizer": functools.partial(self._optimizers.patch, self._patcher),
            "torch.amp.grad_scaler": functools.partial(
                self._optimizers.patch_scaler, self._patcher
            ),
            "torch.autograd.profiler": functools.partial(profiler.patch, self._patcher),
            "torch.profiler.profiler": functools.partial(profiler.patch_frontend, self._patcher),
            "torch._dynamo.callback": self._patch_compile,
            "torch._dynamo": self._prepare_for_dynamo,
        }
        self._watcher = ImportWatcher(set(self._patches), self._on_import)

    def install(self) -> None:
        sys.meta_path.insert(0, self._watcher)
        gc.callbacks.append(self._library.on_gc)
        for name in self._patches:
            if name in sys.modules:
                self._on_import(sys.modules[name])
        self._patcher.wrap_imported_names()
        self.start_lines()
        # After its exit handlers, Python frees the stacks of threads that are still running.
        atexit.register(self._library.stop_lines)

    def start_lines(self) -> None:
        standard_library = os.path.dirname(threading.__file__)
        own_folder = os.path.dirname(Hooks.install.__code__.co_filename)  # Empty if embedded.
        self._library.start_lines(
            sys.hexversion, os.fsencode(standard_library), os.fsencode(own_folder)
        )

    def remove(self) -> None:
        self._library.silence()
        self._library.stop_lines()
        atexit.unregister(self._library.stop_lines)
        self._library.set_watched(False, False)
        self._library.set_has_optimizer(False)
        self._library.watch_profiler(False)
        self._optimizers.unhook()
        self._patcher.unwrap_all()
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self._watcher)
        with contextlib.suppress(ValueError):
            gc.callbacks.remove(self._library.on_gc)

    def _on_import(self, module: ModuleType) -> None:
        with contextlib.suppress(Exception):
            self._patches[module.__name__](module)
            self._patched.add(module.__name__)
            self._library.set_watched(
                "torch.utils.data.dataloader" in self._patched,
                "torch.serialization" in self._patched,
            )
            self._patcher.hide_from_dynamo()

    def _patch_compile(self, module: Any) -> None:
        """Patches the handler, because torch._dynamo.reset() forgets registered callbacks."""
        library, thread = self._library, self._thread

        def wrap_start(original: Function) -> Function:
            def run_start_callbacks(*args: Any, **kwargs: Any) -> Any:
                thread.compile_span = library.begin(COMPILE, b"torch.compile", 0)
                return original(*args, **kwargs)

            return run_start_callbacks

        def wrap_end(original: Function) -> Function:
            def run_end_callbacks(*args: Any, **kwargs: Any) -> Any:
                library.end(thread.compile_span)
                thread.compile_span = 0
                return original(*args, **kwargs)

            return run_end_callbacks

        self._patcher.wrap(module.CompilationCallbackHandler, "run_start_callbacks", wrap_start)
        self._patcher.wrap(module.CompilationCallbackHandler, "run_end_callbacks", wrap_end)

    def _prepare_for_dynamo(self, module: Any) -> None:
        if "torch.optim.optimizer" in self._patched:
            self._optimizers.hook(sys.modules["torch.optim.optimizer"])


# A preloaded job that imports whyidle has two copies of this module. They meet in `sys`.
_SHARED = "_whyidle_hooks"
_own_installs = 0


def install(library_path: str | bytes) -> None:
    """Puts the hooks in place, reporting to the libwhyidle.so at `library_path`.

    If they are in place already, through either copy of this module, the call is only counted.
    """
    global _own_installs
    hooks = vars(sys).get(_SHARED) or Hooks(os.fsdecode(library_path))
    vars(sys)[_SHARED] = hooks
    hooks.users += 1
    _own_installs += 1
    if hooks.users == 1:
        hooks.install()


def start_sampling() -> None:
    """For a recording that has begun since install(): has its source lines sampled from now."""
    hooks = vars(sys)[_SHARED]
    if hooks.users == 1:
        hooks.start_lines()


def remove() -> None:
    """Undoes one install() of this copy. The last of all leaves the interpreter as it was."""
    global _own_installs
    if _own_installs:
        _own_installs -= 1
        hooks = vars(sys)[_SHARED]
        hooks.users -= 1
        if not hooks.users:
            del vars(sys)[_SHARED]
            hooks.remove()
