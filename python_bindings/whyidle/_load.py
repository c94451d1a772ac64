"""Opens what was recorded earlier."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ._error import Error
from ._options import Options, PathLike, checked_path, native_options
from ._report import Report, build_report

if TYPE_CHECKING:
    from typing_extensions import Unpack

# "devices" comes first once a tool has sorted the keys.
_REPORT_START = re.compile(rb'\s*\{\s*"(schema_version|devices)"')


def _stored_report_at(path: Path) -> Path | None:
    """`path` if it is a JSON report, or the report of a run folder whose captures are gone."""
    try:
        if path.is_dir() and not any(path.glob("*.whyidle")):
            path = path / "report.json"
        if not path.is_file():  # A pipe must be left unread.
            return None
        with path.open("rb") as file:
            return path if _REPORT_START.match(file.read(256)) else None
    except OSError:
        return None  # The native reader will say what is wrong.


def _restore(path: Path) -> Report:
    from . import _native

    try:
        text = path.read_bytes()
        return build_report(_native.restore(text), has_timeline=False, text=text.decode())
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}", "io") from None
    except (Error, KeyError, TypeError, RecursionError) as error:
        raise Error(f"{path} is a damaged whyidle report: {error}", "bad_input") from None


def load(paths: PathLike | Iterable[PathLike], **options: Unpack[Options]) -> Report:
    """Analyzes PyTorch profiler traces, captures or run folders, or opens one stored JSON report.

    Several paths are taken as the ranks of one job.
    """
    from . import _native

    checked = native_options(options)
    several = [paths] if isinstance(paths, (str, bytes, os.PathLike)) else paths
    files = [Path(checked_path(path)) for path in several]
    for report in filter(None, map(_stored_report_at, files)):
        if len(files) > 1:
            raise Error(f"{report} is a finished report, which cannot be merged. Load it alone")
        if any(value is not None for value in options.values()):
            raise Error(f"{report} is a finished report, so no option applies. Load its capture")
        return _restore(report)
    result = _native.load([os.fsencode(file) for file in files], checked)
    return build_report(result, has_timeline=True)
