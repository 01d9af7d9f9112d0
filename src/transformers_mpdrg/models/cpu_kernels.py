"""Faster fp32 matrix products for scoring on x86 CPUs."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# Below this width, Python's overhead costs more than the kernels save.
SMALLEST_WIDTH = 256


class _OneDnnLinear(TorchFunctionMode):
    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is torch.nn.functional.linear and len(args) == 3 and args[1].dtype == args[0].dtype == torch.float32:
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return func(*args, **(kwargs or {}))


def fast_linear_layers(model: Any) -> AbstractContextManager:
    """Run linear layers through oneDNN, without gradients. Where that does not apply, change nothing.

    PyTorch gives fp32 products to MKL, which uses half the vector width of an AMD processor; the oneDNN that ships
    beside it uses all of it, at the same precision. Its operator is not public, hence the check that it exists.
    """
    applies = (
        model.device.type == "cpu"
        and getattr(model.config, "hidden_size", 0) >= SMALLEST_WIDTH
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )
    return _OneDnnLinear() if applies else nullcontext()
