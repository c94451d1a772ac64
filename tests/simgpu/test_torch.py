"""The CUDA wheel of PyTorch on the simulated device."""

import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from simgpu.harness import PROGRAMS, read_log, simulate

WORKLOADS = [sys.executable, PROGRAMS / "torch_workloads.py"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("torch")


@pytest.fixture(scope="module")
def workload(build, folder):
    """Gives what a workload returned, and the operations that it ran."""
    simulate(
        build,
        *WORKLOADS,
        folder,
        SIMGPU_DEVICES=2,
        SIMGPU_LOG=folder / "log",
        PYTORCH_KERNEL_CACHE_PATH=folder,
        TORCHINDUCTOR_CACHE_DIR=folder / "inductor",
        TORCHINDUCTOR_COMPILE_THREADS=1,
    )
    results = json.loads((folder / "results.json").read_text())
    log = read_log(folder / "log")

    def look_up(name):
        result = results[name]
        assert "error" not in result, result["error"]
        ran = [each for each in log if result["start_ns"] < each.start_ns < result["end_ns"]]
        return result["value"], ran

    return look_up


@pytest.fixture(scope="module")
def profiled_kernels(workload, folder):
    """The names of the kernels in torch.profiler's trace, in the order in which they ran."""
    workload("profiler")
    events = json.loads((folder / "profiler.json").read_text())["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    assert len(kernels) > 50
    return [event["name"] for event in sorted(kernels, key=lambda event: event["ts"])]


def demangle(names):
    text = subprocess.check_output(["c++filt"], input="\n".join(names), text=True)
    return text.splitlines()


def test_devices_say_that_they_are_simulated(workload):
    assert workload("devices")[0] == ["Simulated GPU"] * 2


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("mlp", "multi_tensor_apply"),
        ("conv_net", "batch_norm_backward"),
        ("transformer", "flash_bwd"),
        ("grad_scaler", "amp_update_scale"),
        ("graphed_training", "nll_loss_backward"),
        ("runtime_compiled", "i0e"),
        ("compiled", "threshold"),
        ("inductor", "triton_poi_fused"),
    ],
)
def test_workload_launches_its_kernels(workload, name, kernel):
    assert any(kernel in operation.name for operation in workload(name)[1])


def test_loader_with_workers_copies_from_pinned_memory(workload):
    assert Counter(operation.kind for operation in workload("data_loader")[1])["h2d_pinned"] == 8


def test_small_tensors_survive_copies(workload):
    assert workload("save_and_load")[0] is True
    values, ran = workload("peer_copy")
    assert values == [0, 1, 2]
    assert [operation.kind for operation in ran] == ["h2d_pageable", "peer", "d2h_pageable"]


def test_captured_work_runs_at_each_replay_only(workload):
    values, ran = workload("graph")
    assert values == [2, 1]
    assert sum("tanh" in operation.name for operation in ran) == 5


def test_events_enclose_the_kernel_between_them(workload):
    elapsed_ms, (kernel,) = workload("events")
    assert kernel.end_ns - kernel.start_ns == 500_000_000
    assert elapsed_ms >= 500


def test_profiler_sees_what_ran_and_finds_its_operators(workload, profiled_kernels):
    attributed, ran = workload("profiler")
    assert profiled_kernels == demangle(each.name for each in ran if each.kind == "kernel")
    assert attributed == len(ran)


def test_profiler_sees_the_same_kernels_as_whyidle(build, profiled_kernels, tmp_path):
    output = tmp_path / "run"
    whyidle = [build / "bin" / "whyidle", "run", "--output", output, "--"]
    simulate(build, *whyidle, *WORKLOADS, tmp_path, "mlp")
    events = json.loads((output / "trace.json").read_text())["traceEvents"]
    compute = sorted((e["ts"], e["name"]) for e in events if e.get("cat") == "compute")
    names = [name for _, name in compute if name != "Memset"]
    # The trace shortens names of about 300 characters and more.
    assert [name[:280] for name in names] == [name[:280] for name in profiled_kernels]


def test_ddp_ranks_end_collectives_together(build, tmp_path):
    def run_rank(rank):
        command = [sys.executable, PROGRAMS / "torch_ddp.py", tmp_path / "store", rank]
        return simulate(build, *command, SIMGPU_DEVICES=2, SIMGPU_LOG=tmp_path / "log").stdout

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_rank, range(2))) == ["3.0\n"] * 2
    collectives = [each for each in read_log(tmp_path / "log") if "nccl" in each.name]
    early, late = ([each for each in collectives if each.device == rank] for rank in range(2))
    assert len(early) > 3
    assert [each.end_ns for each in early] == [each.end_ns for each in late]
    assert early[-1].start_ns < late[-1].start_ns
