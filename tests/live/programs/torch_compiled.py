"""Prints what torch.compile makes of a training step on the CPU, then tries the hooks' removal."""

import gc
import io
import sys

import torch
from torch._dynamo.testing import CompileCounter
from torch._dynamo.utils import counters
from torch.utils.data import DataLoader

torch.manual_seed(0)
model = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
backend = CompileCounter()


@torch.compile(backend=backend)
def step(batch):
    loss = model(batch).sum()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


for batch in DataLoader(torch.ones(6, 4), batch_size=2):
    print(f"{step(batch).item():.4f}")
torch.save(model.state_dict(), io.BytesIO())
print("graphs:", backend.frame_count)
print("breaks:", sum(counters["graph_break"].values()))


def whyidle_leftovers():
    hooks = sys.modules["torch.optim.optimizer"]._global_optimizer_pre_hooks
    functions = (torch.save, torch.serialization.load, DataLoader.__iter__)
    found = [f for f in functions if f.__code__.co_filename == "<whyidle hooks>"]
    found += [finder for finder in sys.meta_path if "whyidle" in type(finder).__module__]
    found += [callback for callback in gc.callbacks if "whyidle" in callback.__name__]
    return len(found) + len(hooks)


if "--expect-hooks" in sys.argv:
    assert whyidle_leftovers() == 6
    sys.modules["_whyidle_embedded._hooks"].remove()
assert whyidle_leftovers() == 0
