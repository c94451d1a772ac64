"""The GPU bundle works after being moved, and fails when it should."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def bundle(build, tmp_path):
    assemble = Path(__file__).with_name("assemble.py")
    subprocess.run([sys.executable, assemble, build, tmp_path / "made"], check=True)
    return (tmp_path / "made").rename(tmp_path / "moved here")


def run(build, bundle, *arguments, **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SIMGPU_", "OUT"))}
    return subprocess.run(
        [build / "bin" / "simgpu", bundle / "run", *arguments],
        env=inherited | {"PATH": path} | variables,
        cwd="/",
        capture_output=True,
        text=True,
        timeout=480,
    )


def test_a_moved_bundle_passes(build, bundle, tmp_path):
    out = tmp_path / "out"
    result = run(build, bundle, "--quick", OUT=str(out), SIMGPU_KERNEL_US="500")
    log = (out / "log.txt").read_text()
    assert result.returncode == 0, result.stdout + result.stderr + log
    assert f"libraries in {bundle}/lib" in log

    results = json.loads((out / "results.json").read_text())
    assert results["device"] == "Simulated GPU"
    assert "passed on Simulated GPU" in (out / "results.md").read_text()
    loader_ms = results["step_ms"]["slow-loader"]
    assert set(loader_ms) == {"plain", "whyidle", "torch.profiler"}
    assert all(times[0] > 25 for times in loader_ms.values())  # Each step sleeps for 50 ms.

    with tarfile.open(out / "captures.tar.gz") as captures:
        folders = {str(Path(name).parent) for name in captures.getnames()}
    assert {"healthy", "slow-loader", "selftest/graph", "selftest/checkpoint"} <= folders
    with tarfile.open(out / "reports.tar.gz") as reports:
        doctor = json.load(reports.extractfile("selftest/doctor.json"))
    checks = {check["name"]: check for check in doctor["checks"]}
    for name in ("torch", "hooks", "loader", "launch", "sync", "transfer", "timestamps"):
        assert checks[name]["status"] == "ok"
    assert checks["loader"]["text"].startswith("verdict data_loader, 10 steps")
    assert checks["overhead"]["figures"]["plain_launch_us"] > 0


def test_past_its_deadline_it_fails_and_still_saves_results(build, bundle):
    result = run(build, bundle, "--deadline=16")  # All but a second is kept for saving.
    assert result.returncode == 1, result.stderr
    (out,) = bundle.parent.glob("whyidle-results-*")
    parts = json.loads((out / "results.json").read_text())["parts"]
    assert not any(part["passed"] for part in parts)
    assert parts[-1]["text"] == "not run: the deadline had passed"
