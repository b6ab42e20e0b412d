"""Choosing a device, and moving arrays to and from it."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from adagradreg.core.errors import InputError
from adagradreg.core.geometry import Array
from adagradreg.numerics.isolation import isolated

P = ParamSpec("P")
T = TypeVar("T")
_HAS_BRIDGE = torch.__version__ >= "2.3"
# CUDA's libraries allocate for themselves, and report a failure by these statuses.
_GPU_FULL = re.compile(
    r"CUDA.*out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation"
    r"|CU[A-Z]+_\w*(ALLOC\w*_FAILED|NOT_INITIALIZED|INTERNAL_ERROR|INSUFFICIENT_RESOURCES)"
)


def choose_device(name: str) -> torch.device:
    if name != "cpu" and _cuda_works():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(
            "torch finds no working CUDA GPU; use device 'auto' or 'cpu', "
            "or install a build of torch that supports this GPU."
        )
    return torch.device("cpu")


def with_fallback(work: Callable[[torch.device], T], name: str) -> tuple[T, bool]:
    """Return the work's result, and whether a full GPU has left it to the CPU."""
    try:
        return work(choose_device(name)), False
    except RuntimeError as error:
        if not _is_gpu_full(error):
            raise
    # Only now has the traceback let go of the tensors.
    with suppress(RuntimeError):
        torch.cuda.empty_cache()
    return work(torch.device("cpu")), True


def _is_gpu_full(error: RuntimeError) -> bool:
    return isinstance(error, torch.cuda.OutOfMemoryError) or bool(_GPU_FULL.search(str(error)))


def on_device(work: Callable[Concatenate[torch.device, P], T]) -> Callable[Concatenate[str, P], T]:
    """Let a function take a device's name, and finish on the CPU if that device is full."""

    def placed(name: str, /, *arguments: P.args, **options: P.kwargs) -> T:
        with isolated():
            return with_fallback(lambda device: work(device, *arguments, **options), name)[0]

    return placed


def describe_device(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "cpu"


@functools.cache
def _cuda_works() -> bool:
    # A GPU can be available and yet too old or too new for the kernels of this build.
    if not torch.cuda.is_available():
        return False
    try:
        ones = torch.ones(2, 2, device="cuda")
        return float((ones @ ones).sum()) == 8
    except RuntimeError as error:
        if _is_gpu_full(error):
            raise  # For now only, so it must not be remembered.
        return False


# DLPack, because torch 2.2 beside numpy 2 (Slicer on macOS) fails in from_numpy and numpy().
def as_tensor(array: Array) -> Tensor:
    return from_dlpack(np.require(array, requirements=["C", "W"]))


def as_array(tensor: Tensor) -> Array:
    """Return a writable array that shares a CPU tensor's memory."""
    if _HAS_BRIDGE:
        return tensor.cpu().numpy()
    return np.asarray(_Shared(tensor.cpu()))


def new_buffer(like: Tensor, *shape: int) -> Tensor:
    """numpy asks for huge pages, and so fills fresh memory three times as fast as torch."""
    if like.device.type != "cpu" or like.dtype != torch.float32:
        return like.new_empty(shape)
    return from_dlpack(np.empty(shape, np.float32))


class _Shared:
    """Exposes a tensor's memory, since numpy before 2.2 makes whatever DLPack gives read-only."""

    def __init__(self, tensor: Tensor) -> None:
        self._view = np.from_dlpack(tensor)
        interface = self._view.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], False)}
