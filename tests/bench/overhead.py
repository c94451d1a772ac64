"""What whyidle costs a launch-bound PyTorch loop on the simulated device, beside other clients.

./dev bench overhead [SECONDS]
"""

import json
import math
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev

TURNS = 30
MOST_ADDED = 0.03
MOST_OF_TORCH_PROFILER = 0.1
LEAST_HEADROOM = 20
MOST_CLOCK_READS = 4


def run_job(seconds):
    build = Path(os.environ["WHYIDLE_BUILD_DIR"])
    job = [sys.executable, Path(__file__).with_name("overhead_job.py"), seconds, str(TURNS)]
    variables = {name: text for name, text in os.environ.items() if not name.startswith("WHYIDLE_")}
    variables |= {"WHYIDLE_BUILD_DIR": str(build), "PYTHONPATH": str(build / "python")}
    variables |= {"SIMGPU_KERNEL_US": "2", "OMP_NUM_THREADS": "1"}
    command = [build / "bin" / "simgpu", *job]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)
    *rounds, scopes = map(json.loads, result.stdout.splitlines())
    for each in [scopes, *(each["totals"]["whyidle"] for each in rounds)]:
        if each["warnings"]:
            sys.exit(
                f"whyidle did not record everything, so there is no figure: {each['warnings']}"
            )
    return rounds, scopes


def machine_ticks():
    """How long the cores have run processes, and how long a hypervisor has kept them waiting."""
    user, nice, system, *_, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return user + nice + system, stolen


def ratios(rounds, variant, clock):
    """To the discarding client's time in the same turns, for each round."""
    found = []
    for each in rounds:
        turns = [turn for turn in each["turns"] if variant in turn]
        ours, theirs = (sum(turn[v][clock] for turn in turns) for v in (variant, "discarding"))
        found.append(ours / theirs)
    return found


def added(values):
    """The mean, with two standard errors."""
    return f"{fmean(values) - 1:+.1%} ± {2 * stdev(values) / math.sqrt(len(values)):.1%}"


def main(seconds="180"):
    ticks_before = machine_ticks()
    rounds, scopes = run_job(seconds)
    busy, stolen = (now - then for now, then in zip(machine_ticks(), ticks_before, strict=True))

    def usual(variant, field):
        return fmean(each["totals"][variant][field] for each in rounds)

    def step_ns(variant, clock):
        return fmean(t[variant][clock] for each in rounds for t in each["turns"] if variant in t)

    print(
        "| variant | step, ms | over discarding | CPU of the job's threads, ms | over discarding |"
    )
    print("|---|---|---|---|---|")
    for variant in rounds[0]["totals"]:
        cells = [variant]
        for clock in ("wall_ns", "cpu_ns"):
            over = ratios(rounds, variant, clock)
            cells += [
                f"{step_ns(variant, clock) / 1e6:.2f}",
                "" if variant == "discarding" else added(over),
            ]
        print(f"| {' | '.join(cells)} |")

    ours = fmean(ratios(rounds, "whyidle", "wall_ns")) - 1
    theirs = fmean(ratios(rounds, "torch.profiler", "wall_ns")) - 1
    # A busy machine stretches the step's wall time, which would flatter the thread.
    loop_ns = min(step_ns("whyidle", "wall_ns"), step_ns("whyidle", "cpu_ns"))
    records = usual("discarding", "records")
    delivery_ns = usual("discarding", "records_cpu_ns")
    handling_ns = usual("whyidle", "records_cpu_ns") - delivery_ns
    reads = scopes["scope_ns"] / scopes["clock_read_ns"]
    print(
        f"\n{len(rounds)} rounds of {TURNS} turns. A step makes {records:.0f} records, "
        f"{records / loop_ns * 1e9:,.0f} a second, and computes "
        f"{usual('whyidle', 'compute_ns') / loop_ns:.0%} of the time.\n"
        f"whyidle spends {handling_ns / records:.0f} ns of CPU time on a record, beside the "
        f"{delivery_ns / records:.0f} ns that delivering it costs either client.\n"
        f"Its stack sampler uses {usual('whyidle', 'sampler_cpu_ns') / loop_ns:.1%} of a core.\n"
        f"A scope takes {scopes['scope_ns']:.0f} ns, and a clock read "
        f"{scopes['clock_read_ns']:.0f} ns.\n"
        f"Cores: {len(os.sched_getaffinity(0))}. A hypervisor took "
        f"{stolen / (busy + stolen):.1%} of the time for which they had work.\n"
    )
    targets = [
        (
            f"adds {ours:.1%} to the discarding client's step time",
            f"at most {MOST_ADDED:.0%}",
            ours <= MOST_ADDED,
        ),
        (
            f"adds {ours / theirs:.2f} of what torch.profiler adds to it",
            f"at most {MOST_OF_TORCH_PROFILER}",
            ours <= MOST_OF_TORCH_PROFILER * theirs,
        ),
        (
            f"handles {loop_ns / handling_ns:.1f} times the loop's record rate",
            f"at least {LEAST_HEADROOM}",
            loop_ns >= LEAST_HEADROOM * handling_ns,
        ),
        (
            f"a scope costs {reads:.1f} clock reads",
            f"at most {MOST_CLOCK_READS}",
            reads <= MOST_CLOCK_READS,
        ),
    ]
    for figure, target, holds in targets:
        print(f"{'ok    ' if holds else 'MISSED'} {figure} ({target})")
    print("\nOn the simulated device. What CUPTI itself costs on a real GPU is in no figure here.")
    return 0 if all(holds for _, _, holds in targets) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
