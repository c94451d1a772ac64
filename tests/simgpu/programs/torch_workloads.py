"""torch_workloads.py FOLDER [NAME...]: runs workloads in one process, since importing is slow.

FOLDER/results.json gets what each returned and when it ran, or the error that it raised.
"""

import json
import sys
import time
import traceback
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FOLDER = Path(sys.argv[1])
WORKLOADS = {}


def workload(function):
    WORKLOADS[function.__name__] = function
    return function


def make_mlp():
    return nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 10)).cuda()


def batches(*shape, count=3):
    return [(torch.randn(8, *shape), torch.randint(10, (8,))) for _ in range(count)]


def train(model, data, dtype=None):
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = torch.amp.GradScaler(enabled=dtype == torch.float16)
    for inputs, labels in data:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype, enabled=dtype is not None):
            outputs = model(inputs.cuda(non_blocking=True))
            loss = nn.functional.cross_entropy(outputs, labels.cuda(non_blocking=True))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        loss.item()


@workload
def devices():
    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


@workload
def mlp():
    train(make_mlp(), batches(32))


@workload
def conv_net():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
    train(nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 10)).cuda(), batches(3, 16, 16))


@workload
def transformer():
    layer = nn.TransformerEncoderLayer(64, 2, 128, batch_first=True)
    model = nn.Sequential(nn.Embedding(100, 64), layer, nn.Flatten(), nn.Linear(16 * 64, 10))
    tokens = [(torch.randint(100, (8, 16)), torch.randint(10, (8,)))] * 2
    train(model.cuda(), tokens)
    train(model, tokens, torch.bfloat16)


@workload
def grad_scaler():
    train(make_mlp(), batches(32), torch.float16)


@workload
def data_loader():
    dataset = TensorDataset(torch.randn(32, 32), torch.randint(10, (32,)))
    train(make_mlp(), DataLoader(dataset, batch_size=8, num_workers=2, pin_memory=True))


@workload
def save_and_load():
    weights = torch.randn(16, 16)
    torch.save(weights.cuda(), FOLDER / "weights.pt")
    loaded = torch.load(FOLDER / "weights.pt")
    return loaded.is_cuda and torch.equal(loaded.cpu(), weights)


@workload
def peer_copy():
    return torch.arange(3).to("cuda:0").to("cuda:1").tolist()


@workload
def graph():
    source, target = torch.tensor([1]).cuda(), torch.tensor([2]).cuda()
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        source.tanh()
        target.copy_(source)
    before = target.item()
    for _ in range(5):
        captured.replay()
    return [before, target.item()]


@workload
def graphed_training():
    model = torch.cuda.make_graphed_callables(make_mlp(), (torch.randn(8, 32, device="cuda"),))
    train(model, batches(32))


@workload
def events():
    first, second = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.nvtx.range("half a second"):
        first.record()
        torch.cuda._sleep(705_000_000)
        second.record()
    second.synchronize()
    return first.elapsed_time(second)


@workload
def runtime_compiled():
    torch.special.i0e(torch.ones(8, device="cuda"))


@workload
def compiled():
    train(torch.compile(make_mlp(), backend="aot_eager"), batches(32))


@workload
def inductor():
    torch.compile(lambda x: (x * 2).relu())(torch.ones(64, device="cuda"))


@workload
def profiler():
    with torch.profiler.profile() as profile:
        mlp()
    profile.export_chrome_trace(str(FOLDER / "profiler.json"))
    return sum(len(event.kernels) for event in profile.events())


def run(name):
    torch.manual_seed(0)
    result = {"start_ns": time.monotonic_ns()}
    try:
        result["value"] = WORKLOADS[name]()
        torch.cuda.synchronize()
    except Exception:
        result["error"] = traceback.format_exc()
    return {**result, "end_ns": time.monotonic_ns()}


if __name__ == "__main__":
    results = {name: run(name) for name in sys.argv[2:] or WORKLOADS}
    (FOLDER / "results.json").write_text(json.dumps(results))
