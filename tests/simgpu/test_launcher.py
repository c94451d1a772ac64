"""simgpu puts its libraries in the place of NVIDIA's, however a program asks for them."""

import shutil
import signal
import sys

import pytest
from simgpu.harness import injected_library, run_scenario, simulate

PRINT_MAPS = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"


@pytest.fixture
def injected(build):
    return injected_library(build)


def test_absolute_path_to_the_real_library_is_redirected(build, cache):
    (real,) = cache.glob("cuda/lib/python3*/site-packages/nvidia/cu13/lib/libcupti.so.13")
    maps = simulate(build, sys.executable, "-c", PRINT_MAPS, real).stdout
    assert "lib/simgpu/libcupti.so.13" in maps
    assert str(real) not in maps


def test_noload_finds_the_library_once_it_is_loaded(build):
    program = """
import ctypes, os
loaded = ctypes.CDLL('/nowhere/libcupti.so.13')
print(ctypes.CDLL('libcupti.so.13', os.RTLD_NOLOAD)._handle == loaded._handle)
"""
    assert simulate(build, sys.executable, "-c", program).stdout == "True\n"


def test_child_with_its_own_preload_stays_simulated(build, injected):
    command = ["env", f"LD_PRELOAD={injected}", "sh", "-c", '"$@"; true', "sh", sys.executable]
    maps = simulate(build, *command, "-c", PRINT_MAPS, "libcudart.so.13").stdout
    assert injected.name in maps
    assert "lib/simgpu/libcudart.so.13" in maps


def test_works_after_being_moved(build, tmp_path):
    shutil.copytree(build / "lib" / "simgpu", tmp_path / "lib" / "simgpu")
    (tmp_path / "bin").mkdir()
    shutil.copy(build / "bin" / "simgpu", tmp_path / "bin")
    maps = simulate(tmp_path, sys.executable, "-c", PRINT_MAPS, "libcudart.so.13").stdout
    assert f"{tmp_path}/lib/simgpu/libsimgpu_core.so" in maps


def test_exit_status_is_the_commands(build):
    assert simulate(build, "sh", "-c", "exit 7", check=False).returncode == 7
    missing = simulate(build, "no-such-program", check=False)
    assert missing.returncode == 127
    assert missing.stderr.startswith("simgpu: cannot run no-such-program")


def test_injection_runs_once_and_not_during_registration(build, injected):
    output = run_scenario(build, "start_twice", CUDA_INJECTION64_PATH=injected).stdout
    assert output.split() == ["registered", "injected", "null"]


def test_cuda_call_from_the_injection_aborts(build, injected):
    result = run_scenario(
        build, "start_twice", check=False, CUDA_INJECTION64_PATH=injected, INJECTED_CALLS_CUDA=1
    )
    assert result.returncode == -signal.SIGABRT
    assert result.stderr == "simgpu: CUDA must not be called from inside InitializeInjection\n"


@pytest.mark.parametrize(
    ("variable", "value"),
    [("SIMGPU_KERNEL_US", "soon"), ("SIMGPU_DEVICES", "99"), ("SIMGPU_FAULTS", "drop@x")],
)
def test_bad_setting_is_named(build, variable, value):
    result = run_scenario(build, "launches", check=False, **{variable: value})
    assert result.returncode != 0
    assert result.stderr.startswith(f"simgpu: {variable}")
    assert value in result.stderr
