#!/usr/bin/env python3
"""Checks whyidle on this machine's GPU: doctor, the self-test, PyTorch verdicts and overhead.

The results go into $OUT, or else into a new folder beside the bundle.
"""

import argparse
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from scenarios import QUICK, SCENARIOS

BUNDLE = Path(__file__).resolve().parent
WHYIDLE = BUNDLE / "bin" / "whyidle"
WAYS = ("plain", "whyidle", "torch.profiler")
ROUNDS = 3
SAVING_S = 15  # Of the deadline, kept for writing the results.


class PartFailed(Exception):
    pass


def environment():
    """Ours, without whyidle's options, and with the libraries that this system lacks."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if name == "WHYIDLE_CUPTI" or not name.startswith("WHYIDLE_")
    }
    inherited = [variables["LD_LIBRARY_PATH"]] if variables.get("LD_LIBRARY_PATH") else []
    for folders in (["lib"], ["lib", "lib/fallback"]):
        ours = [str(BUNDLE / folder) for folder in folders]
        variables["LD_LIBRARY_PATH"] = ":".join(ours + inherited)
        trial = variables | {"LD_PRELOAD": "libwhyidle.so", "LD_BIND_NOW": "1"}
        if subprocess.run([WHYIDLE, "--version"], env=trial, capture_output=True).returncode == 0:
            break
    return variables


def read_json(path):
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise PartFailed(f"no {path.name}: {error}") from error


def preloading(folder):
    # By name, through LD_LIBRARY_PATH: LD_PRELOAD cannot hold a path with a space.
    preload = f"libwhyidle_preload.so {os.environ.get('LD_PRELOAD', '')}"
    return {"LD_PRELOAD": preload.strip(), "WHYIDLE_OUTPUT": str(folder)}


class Visit:
    def __init__(self, options, work, log):
        self.started = time.monotonic()
        self.deadline = self.started + options.deadline - SAVING_S
        self.quick = options.quick
        self.work = work
        self.log = log
        self.variables = environment()
        self.device = None
        self.parts = []
        self.step_ms = {}

    def seconds_left(self):
        return self.deadline - time.monotonic()

    def execute(self, command, limit_s, **variables):
        limit_s = min(limit_s, self.seconds_left())
        if limit_s <= 0:
            raise PartFailed("not run: the deadline had passed")
        print("\n$", *command, file=self.log, flush=True)
        process = subprocess.Popen(
            command,
            env=self.variables | variables,
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=self.log,
            start_new_session=True,
        )
        try:
            return process.wait(limit_s)
        except subprocess.TimeoutExpired:
            raise PartFailed(f"stopped after {limit_s:.0f} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def python(self, script, *arguments, limit_s, **variables):
        command = [sys.executable, "-B", BUNDLE / script, *arguments]
        if status := self.execute(command, limit_s, **variables):
            raise PartFailed(f"exit status {status}; see log.txt")

    def attempt(self, name, part, *arguments):
        started = time.monotonic()
        try:
            passed, text = True, part(*arguments)
        except PartFailed as error:
            passed, text = False, str(error)
        seconds = round(time.monotonic() - started, 1)
        self.parts.append({"name": name, "passed": passed, "text": text, "seconds": seconds})
        print(f"{'ok' if passed else 'FAIL':4}  {name:24}{seconds:6.1f} s  {text}", flush=True)

    def doctor(self):
        folder = self.work / "kept" / "selftest"
        command = [WHYIDLE, "doctor", "--selftest", "--python", sys.executable, "--output", folder]
        status = self.execute(command, 150)
        result = read_json(folder / "doctor.json")
        self.device = result["device"]
        failed = [f"{c['name']}: {c['text']}" for c in result["checks"] if c["status"] == "FAIL"]
        if status != 0:
            raise PartFailed("; ".join(failed) or f"exit status {status}")
        return f"overhead {result['checks'][-1]['text']}"

    def verdict(self, scenario):
        folder = self.work / "kept" / scenario.name
        variables = preloading(folder) | {"SIMGPU_KERNEL_US": str(scenario.simulated_kernel_us)}
        self.python("train.py", *scenario.arguments(), limit_s=90, **variables)
        report = read_json(folder / "report.json")
        if not report["devices"]:
            raise PartFailed("no GPU work was recorded")
        device = report["devices"][0]
        self.device = self.device or device["name"]
        cause, steps, steady = report["verdict"]["cause"], device["steps"], device["steady"]
        if "." in scenario.verdict:
            cause += f".{report['verdict']['reason']}"
        share = steady["compute_ns"] / max(steady["wall_ns"], 1)
        text = f"verdict {cause}, {len(steps)} steps, computing {share:.0%}"
        text += "".join(f", warning {warning['code']}" for warning in report["warnings"])
        if (cause, len(steps)) != (scenario.verdict, scenario.steps):
            raise PartFailed(f"{text}; expected {scenario.verdict}, {scenario.steps} steps")
        if report["partial"] or not all(step["complete"] for step in steps):
            raise PartFailed(f"{text}; records were lost")
        return text

    def timing(self, way, turn):
        folder = self.work / f"timing-{way}-{turn}"
        result = folder.with_name(f"{folder.name}.json")
        variables = preloading(folder) if way == "whyidle" else {}
        options = ["--quick"] if self.quick else []
        self.python("timed.py", result, way, *options, limit_s=120, **variables)
        if way == "whyidle":
            report = read_json(folder / "report.json")
            if report["partial"] or not report["devices"]:
                raise PartFailed("whyidle did not record the whole run")
        times = read_json(result)
        for name, step_ms in times.items():
            self.step_ms.setdefault(name, {}).setdefault(way, []).append(step_ms)
        return f"{len(times)} scenarios"

    def run(self):
        self.attempt("doctor --selftest", self.doctor)
        for scenario in QUICK if self.quick else SCENARIOS:
            self.attempt(scenario.name, self.verdict, scenario)
        for turn in range(1, 2 if self.quick else ROUNDS + 1):
            before_s = self.seconds_left()
            for way in WAYS:
                self.attempt(f"timing {way} {turn}", self.timing, way, turn)
            if self.seconds_left() < 1.5 * (before_s - self.seconds_left()):
                break  # Another round might not fit.


def timing_cell(times, way):
    if way not in times:
        return "failed"
    median = statistics.median(times[way])
    text = f"{median:.2f} ({min(times[way]):.2f} to {max(times[way]):.2f}, n={len(times[way])})"
    if way != "plain" and "plain" in times:
        text += f" {median / statistics.median(times['plain']):.2f}x"
    return text


def table(head, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


def archive(path, folder, pattern):
    with tarfile.open(path, "w:gz", compresslevel=6) as tar:
        for file in sorted(folder.rglob(pattern)):
            tar.add(file, file.relative_to(folder))


def save(visit, out):
    passed = all(part["passed"] for part in visit.parts)
    seconds = round(time.monotonic() - visit.started)
    results = {"device": visit.device, "passed": passed, "quick": visit.quick, "seconds": seconds}
    results |= {"parts": visit.parts, "step_ms": visit.step_ms}
    (out / "results.json").write_text(json.dumps(results, indent=1) + "\n")

    title = f"whyidle {'passed' if passed else 'FAILED'} on {visit.device or 'no device'}"
    parts = table(
        ["part", "result", "details"],
        [[p["name"], "ok" if p["passed"] else "FAIL", p["text"]] for p in visit.parts],
    )
    timings = "Milliseconds a step: median (range, runs), and the ratio to plain.\n\n" + table(
        ["scenario", *WAYS],
        [[name, *(timing_cell(t, way) for way in WAYS)] for name, t in visit.step_ms.items()],
    )
    (out / "results.md").write_text(f"# {title}\n\n{parts}\n{timings}")
    # Chrome traces are large, and `whyidle analyze` makes them again from the captures.
    archive(out / "captures.tar.gz", visit.work / "kept", "*.whyidle")
    archive(out / "reports.tar.gz", visit.work / "kept", "[rd]*.json")
    print(f"\n{timings}\n{title} in {seconds} s. The results are in {out}")
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two small scenarios, timed once")
    parser.add_argument("--deadline", type=int, default=460, metavar="SECONDS")
    options = parser.parse_args()
    beside = BUNDLE.with_name(time.strftime("whyidle-results-%Y%m%d-%H%M%S"))
    out = Path(os.environ.get("OUT") or beside)
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / "log.txt").write_text("")
    except OSError as error:
        sys.exit(f"run: cannot write in {out}: {error.strerror}. Set OUT to another folder.")
    with tempfile.TemporaryDirectory() as work, open(out / "log.txt", "a") as log:
        visit = Visit(options, Path(work), log)
        visit.run()
        return 0 if save(visit, out) else 1


if __name__ == "__main__":
    sys.exit(main())
