"""Opens what was recorded earlier."""

from __future__ import annotations

import functools
import gzip
import operator
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ._error import Error
from ._options import Options, PathLike, checked_path, native_options
from ._report import Report, build_report
from ._spread import Executor, check_executor, spread

if TYPE_CHECKING:
    from typing_extensions import Unpack

_HEAD_BYTES = 4096


def _read(path: Path, size: int = -1) -> bytes:
    """The file's bytes, inflated if it is gzipped."""
    with path.open("rb") as file:
        return (gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file).read(size)


def _stored_report_at(path: Path) -> Path | None:
    """`path` if it is a JSON report, or the report of a run folder whose captures are gone."""
    from . import _native

    try:
        if path.is_dir() and not any(path.glob("*.whyidle")):
            path = path / "report.json"
        if not path.is_file():  # A pipe must be left unread.
            return None
        return path if _native.is_stored_report(_read(path, _HEAD_BYTES)) else None
    except (OSError, EOFError, zlib.error):
        return None  # The native reader will say what is wrong.


def _restore(path: Path) -> Report:
    from . import _native

    try:
        text = _read(path)
        result = _native.restore(text, os.fsencode(path))
        return build_report(result, has_timeline=False, text=text.decode("utf-8-sig"))
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise Error(f"{path} cannot be read as a whyidle report: {error}", "bad_input") from None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}", "io") from None


def _rank_list(ranks: int | str | Iterable[int]) -> bytes:
    if isinstance(ranks, str):
        return os.fsencode(ranks)
    try:
        several = ranks if isinstance(ranks, Iterable) else [ranks]
        return b",".join(b"%d" % operator.index(rank) for rank in several)
    except TypeError:
        raise Error(f'ranks: expected integers or text such as "0,3,6-7", not {ranks!r}') from None


def load(
    paths: PathLike | Iterable[PathLike],
    *,
    executor: Executor | None = None,
    ranks: int | str | Iterable[int] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Analyzes traces, Nsight exports, captures or folders, or opens one stored JSON report.

    Several paths are taken as the ranks of one job. The files are analyzed on this machine's cores,
    or by the workers of `executor`, which need whyidle and the same paths. `ranks` chooses those
    that have timelines.
    """
    from . import _native

    checked = native_options(options)
    drawn = None if ranks is None else _rank_list(ranks)
    if executor is not None:
        check_executor(executor)
    several = [paths] if isinstance(paths, (str, bytes, os.PathLike)) else paths
    files = [Path(checked_path(path)) for path in several]
    for report in filter(None, map(_stored_report_at, files)):
        if len(files) > 1:
            raise Error(f"{report} is a finished report, which cannot be merged. Load it alone")
        if any(value is not None for value in (ranks, *options.values())):
            raise Error(f"{report} is a finished report, so no option applies. Load its capture")
        return _restore(report)
    elsewhere = None if executor is None else functools.partial(spread, executor)
    result = _native.load([os.fsencode(file) for file in files], checked, drawn, elsewhere)
    return build_report(result, has_timeline=True)
