"""The runs of train.py, sized so that each fault dominates on a card as fast as an H100."""

from typing import NamedTuple


class Scenario(NamedTuple):
    name: str
    verdict: str  # A cause, or "cause.reason".
    steps: int
    flags: str
    # A simulated kernel does not take longer for larger tensors. A real GPU ignores this.
    simulated_kernel_us: int

    def arguments(self):
        return [f"--steps={self.steps}", *self.flags.split()]


SCENARIOS = [
    # Five float32 products of 4096^3 a step: 690 GFLOP, or over 10 ms at an H100's peak. The host
    # needs about 1 ms, and the 64 MiB batch is copied on a second stream meanwhile.
    Scenario("healthy", "none", 100, "--rows=4096 --width=4096", 2000),
    # The others have small models, so that neither compute nor the batch's copy can hide a fault.
    Scenario("slow-loader", "data_loader", 30, "--slow-loader --rows=1024 --width=1024", 500),
    Scenario("slow-iterator", "data_loader", 20, "--slow-iterator --rows=1024 --width=1024", 500),
    Scenario("tiny-kernels", "host_launch", 20, "--tiny-kernels --rows=256 --width=256", 1),
    Scenario("big-copies", "transfer", 30, "--big-copies --rows=1024 --width=1024", 500),
    # Copying a model to the host is `transfer`, so most of what is saved is on the host already.
    # The run ends between two saves, since work after the last step could count as one more.
    Scenario("checkpoints", "checkpoint", 31, "--checkpoints --rows=512 --width=512", 500),
    # A small model is launch-bound anyway, so only the reason shows that the fault was found.
    Scenario("logging", "host_launch.host_code", 20, "--slow-logging --rows=512 --width=512", 500),
    Scenario("gc", "host_launch.gc", 20, "--gc --rows=512 --width=512", 500),
]

QUICK = [
    Scenario("healthy", "none", 12, "--rows=64 --width=64", 4000),
    Scenario("slow-loader", "data_loader", 12, "--slow-loader --rows=64 --width=64", 500),
]
