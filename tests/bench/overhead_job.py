"""The job that overhead.py times. Under simgpu: overhead_job.py SECONDS TURNS

Each round forks one process for each variant, before CUDA starts, so that all have one layout in
memory. They take turns, and all but one are stopped, so each pays for its own background threads.
It prints a line of JSON for each round.
"""

import contextlib
import ctypes
import itertools
import json
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch._dynamo  # The first optimizer would import it, in each process.
import whyidle
from torch import nn

PROBES = Path(os.environ["WHYIDLE_BUILD_DIR"]) / "tests" / "liboverhead_probes.so"
VARIANTS = ("plain", "discarding", "whyidle", "torch.profiler")
WIDTH = 64
WARM_UP_STEPS = 20
TURN_SECONDS = 0.25


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)
        )

    def forward(self, values):
        return values + self.layers(values)


def make_step():
    """A deep, narrow network, whose kernels are far shorter than their launches."""
    model = nn.Sequential(*(Block() for _ in range(12)), nn.Linear(WIDTH, 10)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(32, WIDTH).pin_memory(), torch.randint(10, (32,)).pin_memory()
    batches = iter(torch.utils.data.DataLoader([batch] * 1_000_000, batch_size=None))

    def step():
        inputs, labels = (each.cuda(non_blocking=True) for each in next(batches))
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        loss.item()

    return step


def cpu_ns_by_thread():
    times = {"job": 0, "records": 0, "sampler": 0}
    roles = {"whyidle-lines": "sampler"}
    roles |= dict.fromkeys(("whyidle", "discarder", "simgpu_cupti"), "records")
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            role = roles.get((task / "comm").read_text().strip(), "job")
            times[role] += int((task / "schedstat").read_text().split()[0])
    return times


def take_turn(step, steps):
    cpu_before_ns = cpu_ns_by_thread()["job"]
    stamps_ns = [time.perf_counter_ns()]
    for _ in range(steps):
        step()
        stamps_ns.append(time.perf_counter_ns())
    return {
        "wall_ns": (stamps_ns[-1] - stamps_ns[0]) / steps,
        "median_ns": statistics.median(b - a for a, b in itertools.pairwise(stamps_ns)),
        "cpu_ns": (cpu_ns_by_thread()["job"] - cpu_before_ns) / steps,
    }


def serve(variant, folder, pipe):
    """Runs as many steps as it is asked for, until that is 0."""
    torch.cuda.init()
    step = make_step()
    totals = {}
    take_turn(step, WARM_UP_STEPS)
    if variant == "discarding":
        probes = ctypes.CDLL(PROBES)
        probes.start_discarding()
        take_turn(step, WARM_UP_STEPS)
        totals["records"] = probes.count_records(False) / WARM_UP_STEPS
    run = whyidle.profile(output=folder).start() if variant == "whyidle" else None
    before_ns = cpu_ns_by_thread()
    all_steps = WARM_UP_STEPS
    pipe.send(take_turn(step, WARM_UP_STEPS))
    for steps in iter(pipe.recv, 0):
        # A window for each turn. Starting and stopping it, which takes long, is not timed.
        with torch.profiler.profile() if variant == "torch.profiler" else contextlib.nullcontext():
            turn = take_turn(step, steps)
        all_steps += steps
        pipe.send(turn)
    if variant in ("discarding", "whyidle"):
        # The analysis is a second behind, and a call that ends lets it catch up.
        time.sleep(0.2)
        torch.cuda.synchronize()
        time.sleep(1.2)
    for role in ("records", "sampler"):
        totals[role + "_cpu_ns"] = (cpu_ns_by_thread()[role] - before_ns[role]) / all_steps
    if run:
        report = run.stop()
        totals["warnings"] = [each.code for each in report.warnings if each.code != "late_start"]
        totals["compute_ns"] = report.devices[0].total.compute_ns / all_steps
    pipe.send(totals)


class Player:
    def __init__(self, variant, folder):
        self.pipe, other_end = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        self.process = context.Process(target=serve, args=(variant, folder, other_end))
        self.process.start()
        other_end.close()
        self.warm_up = self.pipe.recv()
        os.kill(self.process.pid, signal.SIGSTOP)

    def ask(self, steps):
        self.pipe.send(steps)
        os.kill(self.process.pid, signal.SIGCONT)
        answer = self.pipe.recv()
        if steps:
            os.kill(self.process.pid, signal.SIGSTOP)
        return answer

    def end(self):
        self.process.kill()
        self.process.join()


def play_round(turns):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as ends:
        players = {}
        for variant in random.sample(VARIANTS, len(VARIANTS)):
            players[variant] = Player(variant, folder)
            ends.callback(players[variant].end)
        steps = max(round(TURN_SECONDS * 1e9 / players["plain"].warm_up["cpu_ns"]), 5)
        results = {variant: {"turns": []} for variant in VARIANTS}
        for number in range(turns):
            # The two whose difference is smallest get the most turns, and follow each other.
            order = random.sample(["discarding", "whyidle"], 2)
            order += ["plain", "torch.profiler"] if number % 6 == 0 else []
            for variant in order:
                results[variant]["turns"].append(players[variant].ask(steps))
        for variant, player in players.items():
            results[variant] |= player.ask(0)
        return results


def time_scopes():
    scope_ns, clock_read_ns = ctypes.c_double(), ctypes.c_double()
    with whyidle.profile() as run:
        ctypes.CDLL(PROBES).time_scopes(ctypes.byref(scope_ns), ctypes.byref(clock_read_ns))
    warnings = [each.code for each in run.report.warnings if each.code != "late_start"]
    return {"scope_ns": scope_ns.value, "clock_read_ns": clock_read_ns.value, "warnings": warnings}


if __name__ == "__main__":
    deadline = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < deadline:
        print(json.dumps(play_round(int(sys.argv[2]))), flush=True)
    print(json.dumps(time_scopes()))
