"""Reports a DataLoader's waits, in spans whose name holds the loader's settings."""

from __future__ import annotations

import contextlib
import weakref
from time import monotonic_ns
from typing import Any, Callable, NamedTuple

from ._hooks_cpus import REFRESH_PERIOD_NS, CpuUse, FetchCpuUse, cgroup_cores, cores_for
from ._hooks_library import LOADER_FETCH, LOADER_STARTUP, LOADER_WORKERS, Library
from ._hooks_patcher import Function, Patcher

Span = tuple[int, bytes, int]  # Its kind, name and detail.
_NO_FETCH: tuple[int, Callable[[], Any], Span] = (0, lambda: None, (0, b"", 0))


class Settings(NamedTuple):
    num_workers: int
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory: bool
    batch_size: int | None


def _settings(source: Any, prefix: str) -> Settings:
    """Of a loader, or of its iterator, which has the same attributes behind an underscore."""

    def read(name: str) -> Any:
        return getattr(source, prefix + name, None)

    workers = int(read("num_workers") or 0)
    # The sampler knows the size also where the loader was given a batch_sampler, or is gone.
    sampler = source._index_sampler if source._auto_collation else None
    size = getattr(sampler, "batch_size", None)
    return Settings(
        workers,
        read("prefetch_factor") if workers else None,
        bool(read("persistent_workers")),
        bool(read("pin_memory")),
        size if isinstance(size, int) else None,
    )


def _detail(percent: int | None) -> int:
    return 0 if percent is None else 1 + percent


class _Watch:
    """What is known of one iterator."""

    def __init__(self, settings: Settings, quota: int | None, pids: list[int]) -> None:
        self.settings = settings
        self.own_use = FetchCpuUse()
        self._quota = quota
        self._name_after(pids)
        self.follow(pids)

    def follow(self, pids: list[int]) -> None:
        self._pids = pids
        self._use = CpuUse(pids)
        self._affinity_is_known = not pids

    def _name_after(self, pids: list[int]) -> None:
        fields = {**self.settings._asdict(), "cpus": cores_for(pids, self._quota)}
        self.name = f"DataLoader({', '.join(f'{k}={v}' for k, v in fields.items())})".encode()

    def next_span(self, batches_yielded: int) -> Span:
        if not self.settings.num_workers:
            self.own_use.begin()
            return LOADER_FETCH, self.name, _detail(self.own_use.percent)
        # A worker_init_fn may pin its worker. It has run once that worker has sent a batch.
        if not self._affinity_is_known and batches_yielded >= len(self._pids):
            self._affinity_is_known = True
            self._name_after(self._pids)
        if not batches_yielded:
            return LOADER_STARTUP, self.name, 0
        return LOADER_WORKERS, self.name, _detail(self._use.percent())

    def repeats_until_ns(self, batches_yielded: int) -> int:
        """Until when next_span() would give the same again, in this epoch."""
        if not self.settings.num_workers:
            return 0 if self.own_use.is_measuring else self.own_use.began_ns + REFRESH_PERIOD_NS
        is_steady = batches_yielded and self._affinity_is_known
        return self._use.read_at_ns + REFRESH_PERIOD_NS if is_steady else 0


def _worker_pids(iterator: Any) -> list[int]:
    return [worker.pid for worker in getattr(iterator, "_workers", ())]


class LoaderHooks:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._quota = cgroup_cores()
        # By iterator, and by loader that of its last epoch.
        self._watches: weakref.WeakKeyDictionary[Any, _Watch] = weakref.WeakKeyDictionary()
        # Most fetches repeat the last one's span. Working it out again would take five calls, each
        # slow once a step has pushed it out of the caches.
        self._last = _NO_FETCH

    def patch(self, patcher: Patcher, module: Any) -> None:
        patcher.wrap(module.DataLoader, "__iter__", self._wrap_iter)
        patcher.wrap(module._BaseDataLoaderIter, "__next__", self._wrap_next)

    def _watch_for_epoch(self, loader: Any) -> _Watch | None:
        try:
            watch = _Watch(_settings(loader, ""), self._quota, [])
            last = self._watches.get(loader)
            if last is not None and last.settings == watch.settings:
                watch.name = last.name  # It knows the cores of workers that have yet to start.
                watch.own_use = last.own_use
            self._watches[loader] = watch
        except Exception:
            return None
        return watch

    def _next_span(self, iterator: Any) -> tuple[_Watch | None, Span]:
        try:
            watch = self._watches.get(iterator)
            if watch is None:
                watch = _Watch(_settings(iterator, "_"), self._quota, _worker_pids(iterator))
                self._watches[iterator] = watch
            yielded = iterator._num_yielded
            fields = watch.next_span(yielded)
            self._last = watch.repeats_until_ns(yielded), weakref.ref(iterator), fields
            return watch, fields
        except Exception:
            kind = LOADER_WORKERS if getattr(iterator, "_num_workers", 0) else LOADER_FETCH
            return None, (kind, b"DataLoader", 0)

    def _wrap_iter(self, original: Function) -> Function:
        library = self._library

        def __iter__(loader: Any) -> Any:
            self._last = _NO_FETCH  # With persistent workers, the iterator stays the same.
            watch = self._watch_for_epoch(loader)
            site = library.begin_call_site()
            span = library.begin(LOADER_STARTUP, watch.name if watch else b"DataLoader", 0)
            try:
                iterator = original(loader)
            finally:
                library.end(span)
                library.end(site)
            if watch:
                with contextlib.suppress(Exception):
                    watch.follow(_worker_pids(iterator))
                    self._watches[iterator] = watch
            return iterator

        return __iter__

    def _wrap_next(self, original: Function) -> Function:
        library = self._library

        def __next__(iterator: Any) -> Any:
            site = library.begin_call_site()
            watch = None
            repeats_until_ns, last_iterator, fields = self._last
            if last_iterator() is not iterator or monotonic_ns() >= repeats_until_ns:
                watch, fields = self._next_span(iterator)
            span = library.begin(*fields)
            try:
                batch = original(iterator)
            finally:
                library.end(span)
                library.end(site)
            if watch and watch.own_use.is_measuring:
                watch.own_use.end()
            return batch

        return __next__
