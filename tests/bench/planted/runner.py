"""Runs cases under the preload library on the simulated device, and scores their reports."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

from .answers import details_hold
from .cases import Case
from .truth import CAUSES, truth_of


@dataclasses.dataclass
class Outcome:
    case: Case
    true_verdict: str
    true_shares: dict
    verdict: str
    shares: dict
    details_hold: bool
    summary: str

    @property
    def share_error(self):
        """In points: of the true top cause, or with none, of all gaps."""
        causes = CAUSES if self.true_verdict == "none" else [self.true_verdict]
        return 100 * sum(self.shares[cause] - self.true_shares[cause] for cause in causes)


def shares_of(report):
    steady = [device["steady"] for device in report["devices"]]
    wall_ns = sum(time["wall_ns"] for time in steady)
    return {cause: sum(time["gaps_ns"][cause] for time in steady) / wall_ns for cause in CAUSES}


class Runner:
    def __init__(self, build):
        self.whyidle = build / "bin" / "whyidle"
        preload = f"LD_PRELOAD={build / 'lib' / 'libwhyidle_preload.so'}"
        self.server = subprocess.Popen(
            [build / "bin" / "simgpu", "env", preload, sys.executable, "-Bm", "planted.server"],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"SIMGPU_DEVICES": "4", "OMP_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self):
        self.server.communicate()

    def run(self, case, folder):
        folder.mkdir(parents=True)
        print(
            json.dumps([dataclasses.asdict(case), str(folder)]), file=self.server.stdin, flush=True
        )
        if any(json.loads(self.server.stdout.readline())):
            raise RuntimeError(f"{case} failed:\n{(folder / 'output.txt').read_text()}")
        command = [self.whyidle, "analyze", folder / "run", "--json", "-"]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        report = json.loads(result.stdout)
        return Outcome(
            case,
            *truth_of(case, folder),
            report["verdict"]["cause"],
            shares_of(report),
            details_hold(case, report, result.stderr),
            result.stderr,
        )
