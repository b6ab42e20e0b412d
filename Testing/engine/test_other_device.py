"""A whole run on a device that is not the host, for machines without a GPU.

Its tensors claim to be `meta` but hold values, and like CUDA's they refuse to mix with the host's.
"""

import pytest
import SimpleITK as sitk
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import adagradreg
from adagradreg.numerics import device
from adagradreg.quality import inspection
from adagradreg.registration import pipeline
from adagradreg.registration.pair import Pair

DEVICE = torch.device("meta")


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        remote = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        remote.held = held
        return remote

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise AssertionError(f"{function} ran outside RemoteOperations")

    def tolist(self):
        return self.held.tolist()


class RemoteOperations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        wrappers = {id(t.held): t for t in tensors if isinstance(t, Remote)}
        remote = bool(wrappers)
        if remote:
            self.count += 1
            assert all(isinstance(t, Remote) or t.dim() == 0 for t in tensors), function
        if kwargs.get("device") is not None:
            remote, kwargs["device"] = kwargs["device"] == DEVICE, torch.device("cpu")
        args, kwargs = tree_map(lambda t: t.held if isinstance(t, Remote) else t, (args, kwargs))

        def wrap(output):
            if not (remote and isinstance(output, torch.Tensor)):
                return output
            return wrappers[id(output)] if id(output) in wrappers else Remote(output)

        return tree_map(wrap, function(*args, **kwargs))


class RemoteLiterals(TorchFunctionMode):
    """Tensors made from Python numbers get their values before the dispatcher sees them."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.tensor and (kwargs or {}).get("device") == DEVICE:
            return Remote(torch.tensor(*args))
        if function is torch.Tensor.new_tensor and isinstance(args[0], Remote):
            return Remote(torch.tensor(args[1], dtype=args[0].dtype))
        return function(*args, **(kwargs or {}))


def test_a_whole_run_mixes_no_devices(phantom, monkeypatch):
    # Padding, two contrasts and a soft field between them reach every branch.
    moving = sitk.ConstantPad((0 - phantom.moving)[20:], (5, 5, 5), (5, 5, 5), 1200)
    chosen = {"quality": "fast", "stiffness": 0.2}
    on_host = adagradreg.register(phantom.fixed, moving, device="cpu", **chosen)
    expected = on_host.verdict.status
    monkeypatch.setattr(device, "choose_device", lambda _: DEVICE)
    # Wrapper tensors cannot be viewed in inference mode.
    monkeypatch.setattr(pipeline, "run", pipeline.run.__wrapped__)
    monkeypatch.setattr(torch, "inference_mode", torch.no_grad)
    monkeypatch.setattr(inspection.Sketch, "of", classmethod(inspection.Sketch.of.__wrapped__))
    with RemoteLiterals(), RemoteOperations() as operations:
        result = adagradreg.register(phantom.fixed, moving, **chosen)
        sizes = {result.warp(moving, labels=labels).GetSize() for labels in (False, True)}
        verdict = result.verdict
    assert verdict.status == expected
    assert operations.count > 1000
    assert sizes == {phantom.fixed.GetSize()}
    assert phantom.score(result.transform) == pytest.approx(
        phantom.score(on_host.transform), abs=0.2
    )


@pytest.mark.parametrize(
    "error",
    [
        torch.cuda.OutOfMemoryError(),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"),
        RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR"),
    ],
)
def test_a_full_gpu_leaves_the_work_to_the_cpu_and_says_so(phantom, result, monkeypatch, error):
    def prepare(*arguments, real=Pair.prepare):
        if DEVICE in arguments:
            raise error
        return real(*arguments)

    monkeypatch.setattr(device, "choose_device", lambda _: DEVICE)
    monkeypatch.setattr(Pair, "prepare", prepare)
    found = adagradreg.register(phantom.fixed, phantom.moving)
    assert found.record.device == "cpu (the GPU ran out of memory)"
    assert phantom.score(found.transform) == pytest.approx(
        phantom.score(result.transform), abs=0.05
    )


def test_another_error_is_not_taken_for_a_full_gpu():
    def work(_):
        calls.append(1)
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    calls = []
    with pytest.raises(RuntimeError, match="illegal"):
        device.with_fallback(work, "auto")
    assert len(calls) == 1
