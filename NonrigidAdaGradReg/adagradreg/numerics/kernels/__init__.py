"""numba versions of the operations that dominate on a CPU. Tests hold them equal to torch's."""

import functools
import importlib

import torch
from torch import Tensor


@functools.cache
def available() -> bool:
    try:
        importlib.import_module("numba")
    except (ImportError, OSError):
        return False
    return True


def can_handle(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and tensor.dtype == torch.float32 and available()
