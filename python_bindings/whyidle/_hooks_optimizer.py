"""Reports optimizers' steps, and those that a GradScaler skips."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any

from ._hooks_library import OPTIMIZER, Library
from ._hooks_patcher import Function, Patcher

MOST_NAMES = 256


class _ThreadState(threading.local):
    span = 0
    depth = 0
    steps = 0


def _running_steps(source_file: str | None) -> int:
    """How many calls of an optimizer's step are on this thread's stack."""
    count = 0
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        count += frame.f_code.co_name == "wrapper" and frame.f_code.co_filename == source_file
        frame = frame.f_back
    return count


def _was_ever_made(optimizer_class: type) -> bool:
    """Or one of its subclasses. Making the first of a class is what hooks its step."""
    is_hooked = getattr(vars(optimizer_class).get("step"), "hooked", False)
    return is_hooked or any(map(_was_ever_made, optimizer_class.__subclasses__()))


def _step_name(optimizer: Any) -> bytes:
    try:
        fused = any(group.get("fused") for group in optimizer.param_groups)
    except Exception:
        fused = False
    return f"Optimizer.step#{type(optimizer).__name__}(fused={fused})".encode()


def _untraced(function: Function) -> Function:
    """Inside a compiled step, it runs as it is."""
    disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
    return disable(function) if disable else function


def _cheaply_untraced(hook: Function) -> Function:
    """The same for a hook that calls only built-ins and untraced functions.

    torch's own wrapper costs several times what the hook does, so only the tracer gets to see it.
    """
    skip_code = getattr(sys.modules.get("torch._dynamo.eval_frame"), "skip_code", None)
    is_tracing = getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", None)
    untraced = _untraced(hook)
    if not skip_code or not is_tracing:
        return untraced

    def choose(optimizer: Any, args: Any, kwargs: Any) -> None:
        (untraced if is_tracing() else hook)(optimizer, args, kwargs)

    for function in (choose, hook):
        skip_code(function.__code__)
    return choose


class OptimizerHooks:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._thread = _ThreadState()
        self._handles: list[Any] = []
        self._names: dict[int, bytes] = {}  # By the optimizer's id.

    def patch(self, patcher: Patcher, module: Any) -> None:
        def wrap(original: Function) -> Function:
            def __init__(*args: Any, **kwargs: Any) -> Any:
                self._library.set_has_optimizer(True)
                self._names.clear()  # It may have the id of one that is gone.
                return original(*args, **kwargs)

            return __init__

        self.hook(module)
        patcher.wrap(module.Optimizer, "__init__", wrap)
        self._library.set_has_optimizer(_was_ever_made(module.Optimizer))

    def hook(self, module: Any) -> None:
        """Call it again once torch._dynamo has been imported."""
        library, thread, names = self._library, self._thread, self._names

        @_untraced
        def learn_name(optimizer: Any) -> bytes:
            if len(names) >= MOST_NAMES:
                names.clear()
            return names.setdefault(id(optimizer), _step_name(optimizer))

        running_steps = _untraced(_running_steps)

        def before(optimizer: Any, args: Any, kwargs: Any) -> None:
            # A step may call another: its parent class's, or that of an optimizer that it wraps.
            if thread.depth and running_steps(module.__file__) > 1:
                thread.depth += 1
                return
            library.end(thread.span)  # Still open only if the last step raised.
            library.sample_this_thread()
            key = id(optimizer)
            thread.span = library.begin(OPTIMIZER, names.get(key) or learn_name(optimizer), key)
            thread.depth = 1
            thread.steps += 1

        def after(optimizer: Any, args: Any, kwargs: Any) -> None:
            thread.depth = max(thread.depth - 1, 0)
            if not thread.depth:
                library.end(thread.span)
                thread.span = 0

        hooks = _cheaply_untraced(before), _cheaply_untraced(after)
        self.unhook()
        self._handles = [
            module.register_optimizer_step_pre_hook(hooks[0]),
            module.register_optimizer_step_post_hook(hooks[1]),
        ]

    def unhook(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def patch_scaler(self, patcher: Patcher, module: Any) -> None:
        library = self._library

        def wrap(original: Function) -> Function:
            def _maybe_opt_step(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
                steps = self._thread.steps
                result = original(scaler, optimizer, *args, **kwargs)
                # After an overflow the optimizer is not called, but the iteration is a step.
                if self._thread.steps == steps:
                    span = library.begin(OPTIMIZER, b"Optimizer.step (skipped)", id(optimizer))
                    library.end(span)
                return result

            return _maybe_opt_step

        patcher.wrap(module.GradScaler, "_maybe_opt_step", wrap)
