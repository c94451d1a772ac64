"""whyidle and torch.profiler take turns with CUPTI. Prints what each saw."""

import json

import torch
import whyidle

values = torch.ones(8, device="cuda")


def train():
    for _ in range(3):
        with whyidle.step():
            values.add_(1)
            torch.cuda.synchronize()


def record():
    with whyidle.profile() as run:
        train()
    report = run.report.to_dict()
    steps = [step["compute_ns"] for device in report["devices"] for step in device["steps"]]
    return {"steps": steps, "warnings": sorted(each["code"] for each in report["warnings"])}


turns = []
for _ in range(2):
    with torch.profiler.profile() as profiler:
        during = record()
    kernels = sum(event.device_type.name == "CUDA" for event in profiler.events())
    turns.append({"during": during, "kernels": kernels, "after": record()})
print(json.dumps(turns))
