"""One device's steps as stacked bars, in SVG that needs no script, style sheet or font."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from html import escape

from ._results import Step
from ._style import colour_of, format_duration, name_of, sum_parts_ns, unit_for

MOST_BARS = 120
WIDEST_BAR = 64
WIDTH, HEIGHT = 720, 220
LEFT, RIGHT, TOP, BOTTOM = 64, 712, 18, 196
# So that one stall does not flatten the rest, the axis ends at this many times the median bar.
TALLEST = 4


class _Bar:
    """The mean of some consecutive steps."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self.warmup = steps[0].warmup
        sums_ns = sum_parts_ns(list(steps))
        self.count = sum(step.count for step in steps)
        self.parts_ns = {label: ns / self.count for label, ns in sums_ns.items() if ns}
        self.wall_ns = sum(self.parts_ns.values())

    def describe(self) -> str:
        first, last = self.steps[0].index, self.steps[-1].index + self.steps[-1].count - 1
        title = f"step {first}" if first == last else f"mean of steps {first} to {last}"
        times_ns = {title + (" (warm-up)" if self.warmup else ""): self.wall_ns}
        times_ns |= {name_of(label): ns for label, ns in self.parts_ns.items()}
        return "\n".join(
            f"{name}: {format_duration(ns, self.wall_ns)}" for name, ns in times_ns.items()
        )


def _make_bars(steps: Sequence[Step], steps_per_bar: int) -> Iterator[_Bar]:
    """Bars begin at round indices, and warm-up never shares one with steady steps."""
    for _, group in itertools.groupby(steps, lambda s: (s.warmup, s.index // steps_per_bar)):
        yield _Bar(list(group))


def _round_up(least: float) -> float:
    """The first of 1, 2, 5, 10, 20... that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * 0.999)


def _top_of_axis_ns(bars: list[_Bar]) -> float:
    steady_ns = [bar.wall_ns for bar in bars if not bar.warmup]
    limit_ns = min(TALLEST * statistics.median(steady_ns), 1.5 * max(steady_ns))
    return max(1.0, *(bar.wall_ns for bar in bars if bar.wall_ns <= limit_ns)) * 1.1


def _text(x: float, y: float, anchor: str, text: object) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(str(text))}</text>'


def _draw_grid(top_ns: float) -> Iterator[str]:
    unit, unit_ns = unit_for(top_ns)
    tick_ns = _round_up(top_ns / 5)
    for tick in range(int(top_ns / tick_ns) + 1):
        y = BOTTOM - (BOTTOM - TOP) * tick * tick_ns / top_ns
        yield f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="currentColor" opacity=".18"/>'
        yield _text(LEFT - 6, y + 4, "end", f"{tick * tick_ns / unit_ns:g} {unit}")


def _draw_bar(bar: _Bar, x: float, width: float, top_ns: float) -> Iterator[str]:
    yield f"<g><title>{escape(bar.describe())}</title>"
    y = float(BOTTOM)
    for label, part_ns in bar.parts_ns.items():
        height = (BOTTOM - TOP) * part_ns / max(top_ns, bar.wall_ns)
        y -= height
        yield (
            f'<rect x="{x:.1f}" y="{y:.2f}" width="{width:.1f}" height="{height:.2f}" '
            f'fill="{colour_of(label)}"/>'
        )
    if bar.wall_ns > top_ns:
        yield f'<path d="M{x + width / 2:.1f} {TOP - 11}l4 8h-8z"/>'
    yield "</g>"


def _explain(bars: list[_Bar], top_ns: float) -> str:
    most = max(bar.count for bar in bars)
    notes = [f"Each bar is the mean of up to {most:,} steps."] if most > 1 else []
    if any(bar.warmup for bar in bars):
        notes.append("Left of the dashed line is warm-up, which the figures leave out.")
    if (tallest_ns := max(bar.wall_ns for bar in bars)) > top_ns:
        tallest = format_duration(tallest_ns, tallest_ns)
        notes.append(f"▲ marks a bar that is shrunk to fit; the tallest is {tallest}.")
    return " ".join(notes)


def draw_steps(steps: Sequence[Step]) -> tuple[str, str]:
    """The chart, and the sentences that it needs beneath it."""
    # Indices skip the steps that were not traced, and those that were added into one entry.
    span = steps[-1].index - steps[0].index + 1
    steps_per_bar = int(_round_up(max(1, span / MOST_BARS))) if len(steps) > MOST_BARS else 1
    bars = list(_make_bars(steps, steps_per_bar))
    top_ns = _top_of_axis_ns(bars)
    pitch = (RIGHT - LEFT) / len(bars)
    width = min(WIDEST_BAR, pitch * 0.84)
    bars_per_label = int(_round_up(max(1, (20 + 7 * len(str(steps[-1].index))) / pitch)))
    labelled_at = -bars_per_label

    parts = [*_draw_grid(top_ns), _text(LEFT - 22, HEIGHT - 7, "end", "step")]
    for place, bar in enumerate(bars):
        x = LEFT + place * pitch
        parts += _draw_bar(bar, x + (pitch - width) / 2, width, top_ns)
        is_round = bar.steps[0].index // steps_per_bar % bars_per_label == 0
        since = place - labelled_at
        if (
            since >= 2 * bars_per_label or (is_round and since >= bars_per_label)
        ) and x < RIGHT - 20:
            labelled_at = place
            parts.append(_text(x + pitch / 2, HEIGHT - 7, "middle", bar.steps[0].index))
    if warmup_bars := sum(bar.warmup for bar in bars):
        line = f"M{LEFT + warmup_bars * pitch:.1f} 2V{BOTTOM}"
        parts.append(f'<path d="{line}" stroke="currentColor" stroke-dasharray="4 3"/>')
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" '
        f'aria-label="The time of each step, by cause" fill="currentColor" font-size="12" '
        f'style="display:block;width:100%;height:auto">{"".join(parts)}</svg>'
    )
    return svg, _explain(bars, top_ns)
