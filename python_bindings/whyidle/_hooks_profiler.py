"""Lends CUPTI to torch.profiler, which takes it without asking, and takes it back afterwards."""

from __future__ import annotations

import contextlib
import gc
import os
from typing import Any

from ._hooks_library import Library
from ._hooks_patcher import Function, Patcher


def _will_tear_down() -> bool:
    """If so, it finalizes CUPTI at some time after it has stopped, under whoever has it then."""
    return os.environ.get("TEARDOWN_CUPTI") == "1"


def _traces_device(profile: Any) -> bool:
    activities = getattr(profile, "kineto_activities", None)
    return activities is None or any(str(each).endswith("CUDA") for each in activities)


def _running_profiles(module: Any) -> list[Any]:
    """Also those in their warm-up, which have CUPTI already, and of which torch keeps no note."""
    is_on = getattr(module, "_is_profiler_enabled", False)
    entered = [
        each
        for each in gc.get_referrers(module.profile)
        if type(each) is module.profile and getattr(each, "entered", False)
    ]
    # With acc_events, a profile still has the results of its last cycle.
    return [each for each in entered if each.kineto_results is None or (is_on and each.acc_events)]


class ProfilerHooks:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._borrowers: set[int] = set()
        self._is_gone = False  # CUPTI will not come back.

    def patch(self, patcher: Patcher, module: Any) -> None:
        patcher.wrap(module.profile, "_prepare_trace", self._wrap_prepare)
        patcher.wrap(module.profile, "__exit__", self._wrap_exit)
        for profile in filter(_traces_device, _running_profiles(module)):
            self._lend(profile)
        self._library.watch_profiler(True)

    def patch_frontend(self, patcher: Patcher, module: Any) -> None:
        def wrap(original: Function) -> Function:
            def prepare_trace(profile: Any, *args: Any, **kwargs: Any) -> Any:
                # This backend subscribes for itself, and stays on past the profile's end.
                if getattr(profile, "_use_cuspy", False):
                    self._is_gone = True
                    self._lend(profile)
                return original(profile, *args, **kwargs)

            return prepare_trace

        patcher.wrap(module._KinetoProfile, "prepare_trace", wrap)

    def _lend(self, profile: Any, briefly: bool = False) -> None:
        self._borrowers.add(id(profile))
        self._library.lend_cupti(briefly)

    def _take_back(self, profile: Any) -> None:
        with contextlib.suppress(KeyError):
            self._borrowers.remove(id(profile))
            self._is_gone |= _will_tear_down()
            if not self._borrowers and not self._is_gone:
                self._library.take_cupti_back()

    def _wrap_prepare(self, original: Function) -> Function:
        def _prepare_trace(profile: Any, *args: Any, **kwargs: Any) -> Any:
            # Some versions put their own buffers in place of ours even for the CPU alone.
            keeps_cupti = _traces_device(profile) or _will_tear_down()
            self._lend(profile, briefly=not keeps_cupti)
            has_prepared = False
            try:
                result = original(profile, *args, **kwargs)
                has_prepared = True
                return result
            finally:
                if not (has_prepared and keeps_cupti):
                    self._take_back(profile)

        return _prepare_trace

    def _wrap_exit(self, original: Function) -> Function:
        def __exit__(profile: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return original(profile, *args, **kwargs)
            finally:
                self._take_back(profile)

        return __exit__
