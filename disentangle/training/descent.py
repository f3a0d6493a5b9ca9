"""The gradient descent that every recipe shares."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from tqdm import tqdm

_LONGEST_GRADIENT = 2.0


def descend(
    optimiser: Optimizer,
    losses: Callable[[int], Iterable[Tensor]],
    steps: int,
    schedule: LRScheduler | None = None,
    title: str = "Training",
) -> Iterator[int]:
    """Yields how many steps are done after each. A step's losses are summed, and freed one by one."""
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    for step in tqdm(range(steps), desc=title, unit=" steps", disable=None):
        optimiser.zero_grad()
        for loss in losses(step):
            loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, _LONGEST_GRADIENT)
        optimiser.step()
        if schedule:
            schedule.step()
        yield step + 1


def mixed_precision(device: torch.device) -> torch.autocast:
    """On a GPU these small models wait for Python, not for arithmetic."""
    fast = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=fast)
