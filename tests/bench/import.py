"""How fast traces are read, and in how much memory. Each figure is of a whole process.

./dev bench import [peer | size]

peer: beside HolisticTraceAnalysis and gzip, on a trace from real GPUs in WHYIDLE_TRACES.
size: on generated traces of 500 MB and 5 GB, for which TMPDIR needs 7 GB.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from large_trace import LOADER_US, write_large_trace

LEAST_SPEEDUP = 25
MOST_MEMORY_SHARE = 1 / 5
MOST_MIB = 1024
MOST_SLOWDOWN = 12
SIZES = (500_000_000, 5_000_000_000)
ROUNDS = 3
TRACE = "train/imagenet_4gpu_cold_start.json.gz"
WHYIDLE = Path(os.environ["WHYIDLE_BUILD_DIR"]) / "bin" / "whyidle"
IDLE_BREAKDOWN = """
import os, sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir=os.path.dirname(sys.argv[1]))
table, _ = analysis.get_idle_time_breakdown(ranks=[0], visualize=False)
assert table["idle_time"].sum() > 0
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float


def cost_of(command):
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - start
    if status != 0:
        sys.exit(messages.decode(errors="replace"))
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def compare(commands):
    """Runs them in turn, several times. Prints and returns each one's medians."""
    rounds = [[cost_of(command) for command in commands.values()] for _ in range(ROUNDS)]
    costs = [Cost(*map(statistics.median, zip(*runs))) for runs in zip(*rounds)]
    print("\n| | wall, s | CPU, s | peak, MiB |\n|---|---|---|---|")
    for name, cost in zip(commands, costs):
        print(f"| {name} | {cost.wall_s:.2f} | {cost.cpu_s:.2f} | {cost.peak_mib:.0f} |")
    return costs


def beside_peer():
    trace = Path(os.environ.get("WHYIDLE_TRACES", "../shared/traces")).resolve() / TRACE
    if not trace.is_file():
        sys.exit(f"there is no {trace}; set WHYIDLE_TRACES, or run `./dev bench import size`")
    python = Path(sys.prefix).with_name("hta") / "bin" / "python"
    _, peer, ours = compare(
        {
            "`gzip -dc`": ["gzip", "-dc", trace],
            "HolisticTraceAnalysis": [python, "-c", IDLE_BREAKDOWN, trace],
            "`whyidle analyze`": [WHYIDLE, "analyze", trace],
        }
    )
    speedup, share = peer.wall_s / ours.wall_s, ours.peak_mib / peer.peak_mib
    print(
        f"\n{speedup:.0f} times as fast (target {LEAST_SPEEDUP}), "
        f"{peer.cpu_s / ours.cpu_s:.0f} by CPU time, "
        f"in {share:.1%} of the memory (target {MOST_MEMORY_SHARE:.0%})",
        flush=True,
    )
    return speedup >= LEAST_SPEEDUP and share <= MOST_MEMORY_SHARE


def check_report(path, steps):
    report = json.loads(path.read_text())
    (device,) = report["devices"]
    found = (sum(step["count"] for step in device["steps"]), report["warnings"])
    loader_share = device["total"]["gaps_ns"]["data_loader"] / (steps * LOADER_US * 1000)
    if found != (steps, []) or abs(loader_share - 1) > 0.01:
        sys.exit(f"the report on {steps} steps is wrong: {found}, {device['total']}")


def by_size():
    with tempfile.TemporaryDirectory() as folder:
        commands, reports = {}, {}
        for size in SIZES:
            trace, report = (Path(folder) / f"{name}{size}.json" for name in ("trace", "report"))
            reports[report], events = write_large_trace(trace, size)
            name = f"{size / 1e6:,.0f} MB, {events / 1e6:.1f} million events"
            commands[name] = [WHYIDLE, "analyze", trace, "--json", report]
        small, large = compare(commands)
        for report, steps in reports.items():
            check_report(report, steps)
    slowdown = large.wall_s / small.wall_s
    print(
        f"\n{slowdown:.1f} times the time (target {MOST_SLOWDOWN}), "
        f"{large.cpu_s / small.cpu_s:.1f} by CPU time, "
        f"in {large.peak_mib:.0f} MiB (target {MOST_MIB})"
    )
    return slowdown <= MOST_SLOWDOWN and large.peak_mib < MOST_MIB


if __name__ == "__main__":
    halves = {"peer": beside_peer, "size": by_size}
    if not set(sys.argv[1:]) <= halves.keys():
        sys.exit(__doc__)
    outcomes = [halves[name]() for name in sys.argv[1:] or halves]
    sys.exit(0 if all(outcomes) else 1)
