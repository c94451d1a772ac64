"""Plants each fault on the simulated device, follows the advice, and compares with the prediction.

./dev bench fixes [FAULT...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TOLERANCE = 0.10
FAULTS = {
    "loader_in_process": "fetch",
    "loader_decodes_in_process": "fetch",
    "too_few_workers": "workers",
    "uneven_workers": "workers",
    "workers_on_one_core": "workers",
    "slow_worker_start": "startup",
    "pageable_copies": "h2d_pageable",
    "many_small_copies": "h2d_pageable",
    "unoverlapped_copies": "h2d_pinned",
    "sync_in_each_layer": "sync",
    "garbage_collection": "gc",
    "empty_cache": "allocator",
    "blocking_checkpoints": "save",
}


def profile(*arguments):
    programs = Path(os.environ["WHYIDLE_BUILD_DIR"]) / "bin"
    job = [sys.executable, Path(__file__).with_name("faulty_job.py"), *arguments]
    with tempfile.TemporaryDirectory() as folder:
        command = [programs / "simgpu", programs / "whyidle", "run", "--output", folder, "--", *job]
        variables = {**os.environ, "SIMGPU_KERNEL_US": "1000", "OMP_NUM_THREADS": "1"}
        result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(result.stderr)
        return json.loads((Path(folder) / "report.json").read_text())


def measure(fault):
    """Prints the fault's row, and returns whether the prediction held."""
    before = profile(fault)
    finding = next((f for f in before["findings"] if f["reason"] == FAULTS[fault]), None)
    if finding is None or finding["predicted_step_ns"] is None:
        print(f"| {fault} | no prediction for {FAULTS[fault]}: {before['findings']} |")
        return False
    after_ns = profile(fault, finding["fix"])["replay"]["measured_step_ns"]
    error = after_ns / finding["predicted_step_ns"] - 1
    times = [before["replay"]["measured_step_ns"], finding["predicted_step_ns"], after_ns]
    cells = [fault.replace("_", " "), finding["fix"], *(f"{ns / 1e6:.1f}" for ns in times)]
    print(f"| {' | '.join(cells)} | {error:+.1%} |", flush=True)
    return abs(error) <= TOLERANCE


if __name__ == "__main__":
    print("| fault | advice | before, ms | predicted | after | after against predicted |")
    print("|---|---|---|---|---|---|")
    held = [measure(fault) for fault in sys.argv[1:] or FAULTS]
    print(f"\n{sum(held)} of {len(held)} within {TOLERANCE:.0%}, on the simulated device.")
    sys.exit(0 if all(held) else 1)
