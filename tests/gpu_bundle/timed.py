"""timed.py RESULT WAY [--quick]: times the steady steps of each scenario, in one process."""

import contextlib
import json
import runpy
import sys
import time
from pathlib import Path

import torch
from scenarios import QUICK, SCENARIOS
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.profiler import ProfilerActivity, profile

WARMUP_STEPS = 6
TRAIN = str(Path(__file__).with_name("train.py"))


def step_ms(scenario):
    steps = 0
    moments = []

    def on_step(*_):
        nonlocal steps
        steps += 1
        if steps in (WARMUP_STEPS, scenario.steps):
            torch.cuda.synchronize()
            moments.append(time.perf_counter())

    sys.argv = [TRAIN, *scenario.arguments()]
    with register_optimizer_step_post_hook(on_step):
        runpy.run_path(TRAIN, run_name="__main__")
    start, end = moments
    return 1000 * (end - start) / (scenario.steps - WARMUP_STEPS)


def main(result, way, *options):
    times = {}
    for scenario in QUICK if "--quick" in options else SCENARIOS:
        activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA]
        is_profiled = way == "torch.profiler"
        with profile(activities=activities) if is_profiled else contextlib.nullcontext():
            times[scenario.name] = step_ms(scenario)
    Path(result).write_text(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
