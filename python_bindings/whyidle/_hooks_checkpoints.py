"""Reports the calls that save or load a checkpoint."""

from __future__ import annotations

import functools
import threading
from typing import Any

from ._hooks_library import CHECKPOINT_LOAD, CHECKPOINT_SAVE, Library
from ._hooks_patcher import Function, Patcher

# By module: the prefix of its spans' names, the functions that save, and those that load.
CHECKPOINT_CALLS = {
    "torch.serialization": ("torch", ["save"], ["load"]),
    "torch.distributed.checkpoint.state_dict_saver": (
        "torch.distributed.checkpoint",
        ["save", "async_save", "save_state_dict"],
        [],
    ),
    "torch.distributed.checkpoint.state_dict_loader": (
        "torch.distributed.checkpoint",
        [],
        ["load", "load_state_dict"],
    ),
    "safetensors.torch": ("safetensors", ["save_file", "save_model"], ["load_file", "load_model"]),
    "accelerate.accelerator": (
        "accelerate",
        ["Accelerator.save_state", "Accelerator.save_model"],
        ["Accelerator.load_state"],
    ),
    "transformers.trainer": (
        "transformers",
        ["Trainer._save_checkpoint", "Trainer.save_model"],
        [
            "Trainer._load_from_checkpoint",
            "Trainer._load_optimizer_and_scheduler",
            "Trainer._load_best_model",
        ],
    ),
}
for _package in ("lightning.pytorch", "pytorch_lightning"):
    CHECKPOINT_CALLS[f"{_package}.trainer.trainer"] = ("lightning", ["Trainer.save_checkpoint"], [])
    CHECKPOINT_CALLS[f"{_package}.callbacks.model_checkpoint"] = (
        "lightning",
        ["ModelCheckpoint._remove_checkpoint"],
        [],
    )


class _ThreadState(threading.local):
    in_checkpoint = False


class CheckpointHooks:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._thread = _ThreadState()

    def patch(self, patcher: Patcher, module: Any) -> None:
        prefix, saves, loads = CHECKPOINT_CALLS[module.__name__]
        for kind, paths in ((CHECKPOINT_SAVE, saves), (CHECKPOINT_LOAD, loads)):
            for path in paths:
                class_name, _, name = path.rpartition(".")
                owner = getattr(module, class_name) if class_name else module
                span_name = f"{prefix}.{path}".encode()
                patcher.wrap(owner, name, functools.partial(self._wrap, kind, span_name))

    def _wrap(self, kind: int, name: bytes, original: Function) -> Function:
        library, thread = self._library, self._thread

        def checkpoint(*args: Any, **kwargs: Any) -> Any:
            # One checkpoint is one span, though it may call torch.save for every tensor.
            if thread.in_checkpoint:
                return original(*args, **kwargs)
            site = library.begin_call_site()
            span = library.begin(kind, name, 0)
            try:
                thread.in_checkpoint = True
                return original(*args, **kwargs)
            finally:
                thread.in_checkpoint = False
                library.end(span)
                library.end(site)

        return checkpoint
