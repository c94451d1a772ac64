"""The parts of a report, as frozen dataclasses. docs/report.schema.json describes each field.

Times are integer nanoseconds. A field of the JSON that has no attribute here is kept in `extra`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Record:
    extra: Json = field(repr=False)


@dataclass(frozen=True)
class Breakdown(Record):
    """Where a stretch of one device's time went. Compute plus gaps is the wall time, exactly."""

    wall_ns: int
    compute_ns: int
    gaps_ns: Mapping[str, int]
    """By cause: "data_loader"."""
    reasons_ns: Mapping[str, int]
    """By cause and reason: "data_loader.fetch". Those that took no time are absent."""

    def share(self, label: str) -> float:
        """The fraction of the wall time that went to "compute", to a cause or to a reason."""
        if label == "compute":
            time_ns = self.compute_ns
        else:
            time_ns = self.reasons_ns.get(label, 0) if "." in label else self.gaps_ns[label]
        return time_ns / self.wall_ns if self.wall_ns else 0.0


@dataclass(frozen=True)
class Step(Breakdown):
    index: int
    start_ns: int
    source: str
    warmup: bool
    complete: bool
    """False if records of this step were lost."""


@dataclass(frozen=True)
class Site(Record):
    """The gaps of one reason that arose at one place in the program."""

    cause: str
    reason: str
    location: str
    gap_ns: int
    count: int


@dataclass(frozen=True)
class Device(Record):
    rank: int
    device: int
    name: str
    step_source: str
    visibility: Mapping[str, str]
    """By cause: "observed", "inferred" or "not_observed"."""
    total: Breakdown
    steady: Breakdown
    """The total without warm-up."""
    sites: tuple[Site, ...] = field(repr=False)
    steps: tuple[Step, ...] = field(repr=False)


@dataclass(frozen=True)
class Verdict(Record):
    cause: str
    """The largest cause of gaps, or "none"."""
    reason: str | None
    text: str


@dataclass(frozen=True)
class Finding(Record):
    cause: str
    reason: str
    text: str
    fix: str
    location: str | None
    step_gap_ns: int
    """What it costs the mean steady step."""
    predicted_step_ns: int | None


@dataclass(frozen=True)
class ReportWarning(Record):
    code: str
    count: int
    text: str


R = TypeVar("R", bound=Record)


@functools.cache
def _field_names(kind: Any) -> frozenset[str]:
    return frozenset(each.name for each in dataclasses.fields(kind)) - {"extra"}


def build(kind: type[R], data: Json, **parts: object) -> R:
    """Makes a record from its JSON and from `parts`. A field that neither has becomes None."""
    names = _field_names(cast(Any, kind))
    known: dict[str, Any] = {name: parts.get(name, data.get(name)) for name in names}
    return kind(extra={key: data[key] for key in data if key not in names}, **known)


def build_all(kind: type[R], items: list[Json]) -> tuple[R, ...]:
    return tuple(build(kind, item) for item in items)


def build_device(data: Json) -> Device:
    return build(
        Device,
        data,
        total=build(Breakdown, data["total"]),
        steady=build(Breakdown, data["steady"]),
        sites=build_all(Site, data["sites"]),
        steps=build_all(Step, data["steps"]),
    )
