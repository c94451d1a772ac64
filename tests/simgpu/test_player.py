"""A real GPU's trace, played into the live recorder, gives the report that importing it gives."""

import json
import subprocess

import pytest
from simgpu.harness import simulate
from simgpu.player.script import write_script


def accounts(report):
    (device,) = report["devices"]
    fields = ("warmup", "complete", "wall_ns", "compute_ns", "gaps_ns")
    return {
        "verdict": report["verdict"]["cause"],
        "step_source": device["step_source"],
        "steps": [{field: step[field] for field in fields} for step in device["steps"]],
    }


@pytest.mark.parametrize(
    "name", ["loader_and_pageable_copies", "small_model_with_item", "resnet50_workers4"]
)
def test_played_trace_matches_its_import(build, traces, tmp_path, name):
    trace, whyidle = traces / "train" / f"{name}.json.gz", build / "bin" / "whyidle"
    imported = json.loads(subprocess.check_output([whyidle, "analyze", trace, "--json", "-"]))

    write_script(trace, tmp_path / "script")
    player = [build / "tests" / "simgpu" / "simgpu_player", tmp_path / "script"]
    simulate(build, whyidle, "run", "--output", tmp_path / "run", "--", *player)
    played = json.loads((tmp_path / "run" / "report.json").read_text())

    assert len(accounts(imported)["steps"]) >= 6
    assert accounts(played) == accounts(imported)
