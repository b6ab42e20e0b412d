"""Written-out derivatives against autograd, and kernels against torch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from adagradreg.core import catalog
from adagradreg.core.geometry import affine
from adagradreg.core.settings import Settings
from adagradreg.numerics import separable, spline
from adagradreg.numerics.kernels.sampler import NumbaSampler
from adagradreg.numerics.lattice import Lattice
from adagradreg.numerics.linear import LinearModel
from adagradreg.numerics.metrics.lcc import window_matrix
from adagradreg.numerics.objective import Objective
from adagradreg.numerics.problem import Problem
from adagradreg.numerics.sampler import TorchSampler
from adagradreg.numerics.volume import Volume

POINTS = Lattice.centred(np.zeros(3), np.array([2.0, 1.5, 1.0]), np.array([9, 12, 14]))
KNOTS = spline.knots_over(POINTS.box, np.full(3, 6.0))
POSE = affine(Rotation.from_rotvec([0.1, -0.2, 0.05]).as_matrix(), [0.3, -0.6, 0.2])
seeds = st.integers(0, 10**6)


def noise(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def objective_for(model_name, metric, regularizer, like):
    def volume(seed):
        coverage = (noise(seed + 1, 1, *POINTS.shape) + 0.5).clamp(max=1)
        return Volume(noise(seed, 1, *POINTS.shape).to(like), coverage.to(like), POINTS)

    if model_name == "spline":
        model, start = spline.SplineModel(KNOTS, POINTS, like), noise(5, 3, *KNOTS.shape)
        kinds = [catalog.REGULARIZERS[regularizer].load()] if regularizer else []
        penalties = [kind(KNOTS, POINTS.box, 0.1) for kind in kinds]
    else:
        model, penalties = LinearModel(model_name, POINTS, like), []
        start = noise(5, *model.at_rest().shape)
    metric = catalog.METRICS[metric].load()
    follow = like.is_meta
    return Objective(model, metric, volume(1), volume(3), POSE, penalties, follow), start.to(like)


def parzen_loss(name, fixed, warped, weight):
    narrow = torch.arange(128).double()
    window = spline.basis(1 + 29 * narrow / 127, 32)
    of_fixed = window[(127 * fixed.flatten()).round().long()]
    of_warped = (1 - (127 * warped.flatten()[:, None] - narrow).abs()).clamp(min=0) @ window
    joint = of_fixed.T @ (weight.flatten()[:, None] * of_warped) / weight.sum()
    a, b, both = (-(p * (p + 1e-12).log()).sum() for p in (joint.sum(1), joint.sum(0), joint))
    return both - a - b if name == "mi" else -(a + b) / both


def reference_loss(name, fixed, warped, weight):
    """Each metric as its formula reads."""
    if name == "mind":
        return (
            weight * 0.4 * torch.log1p((warped - fixed).square().sum(0) / 0.4)
        ).sum() / weight.sum()
    if name == "msd":
        return (weight * (warped - fixed) ** 2).sum() / weight.sum()
    if name in ("mi", "nmi"):
        return parzen_loss(name, fixed, warped, weight)
    if name == "lcc_nmi":
        return sum(reference_loss(part, fixed, warped, weight) for part in ("lcc", "nmi"))
    if name == "ncc":
        windows, floor = [torch.ones(1, n).double() for n in POINTS.shape], 1e-8
    else:
        windows, floor = [window_matrix(n) for n in POINTS.shape], 1e-4

    def total(values):
        return torch.einsum("czyx,kz,jy,ix->kji", values * weight, *windows)

    def covariance(a, b):
        return total(a * b) / total(1) - total(a) * total(b) / total(1) ** 2

    spreads = (covariance(fixed, fixed) + floor) * (covariance(warped, warped) + floor)
    r = covariance(fixed, warped) / spreads.sqrt()
    return -(total(1) * (r**2 / 2 if name == "lcc2" else r)).sum() / total(1).sum()


@pytest.mark.parametrize("name", catalog.METRICS)
def test_metric_matches_its_formula_and_autograd(name):
    channels = 6 if name == "mind" else 1
    fixed, warped = (noise(seed, channels, *POINTS.shape) for seed in (1, 2))
    weight = noise(3, 1, *POINTS.shape)
    metric = catalog.METRICS[name].load()(fixed)
    metric.set_weight(weight)
    loss, gradient = metric(warped)
    expected = reference_loss(name, fixed, warped.requires_grad_(), weight)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        gradient, torch.autograd.grad(expected, warped)[0], atol=1e-12, rtol=1e-7
    )


@pytest.mark.parametrize("name", catalog.REGULARIZERS)
def test_regularizer_matches_autograd(name):
    regularizer = catalog.REGULARIZERS[name].load()(KNOTS, POINTS.box, 0.3)
    coefficients = noise(1, 3, *KNOTS.shape).requires_grad_()
    squared = sum(
        coefficients.diff(dim=d, append=coefficients.narrow(d, -1, 1)).square().sum(0) / 36
        for d in (1, 2, 3)
    )
    density = (squared + 1e-4).sqrt() - 0.01 if name == "tv" else 2 * squared
    expected = 0.3 * density.sum() * 6**3 / POINTS.box.extent_mm.prod()
    loss, gradient = regularizer(coefficients.detach())
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, coefficients)[0])


@pytest.mark.parametrize("model", ["rigid", "affine", "spline"])
@pytest.mark.parametrize("metric", catalog.METRICS)
def test_whole_gradient_matches_finite_differences(model, metric):
    objective, start = objective_for(model, metric, "tv", torch.empty(0, dtype=torch.float64))
    _, gradient = objective(start)
    step = 1e-7 * (noise(9, *start.shape) - 0.5)
    change = objective(start + step)[0] - objective(start - step)[0]
    assert float(change) == pytest.approx(float(2 * (gradient * step).sum()), rel=1e-4, abs=0)


class OnlyMeta(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        output = function(*args, **(kwargs or {}))
        tensors = [t for t in tree_leaves((args, kwargs, output)) if isinstance(t, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), function
        return output


@pytest.mark.parametrize("model", ["rigid", "spline"])
@pytest.mark.parametrize("metric", catalog.METRICS)
@pytest.mark.parametrize("regularizer", catalog.REGULARIZERS)
def test_a_step_stays_on_the_device(model, metric, regularizer):
    """A meta tensor has no values, so reading one back raises."""
    objective, start = objective_for(model, metric, regularizer, torch.empty(0, device="meta"))
    optimizer = catalog.OPTIMIZERS["adagrad"].load()(start, 1, None, Settings())
    with OnlyMeta():
        losses = [optimizer.step(start, Problem(objective)) for _ in range(2)]
    assert all(loss.is_meta and loss.shape == () for loss in losses)


@pytest.mark.parametrize("name", [name for name in catalog.OPTIMIZERS if name != "lbfgs"])
@pytest.mark.parametrize("samples", [0, 200])
def test_optimizers_and_samples_read_nothing_back(name, samples):
    objective, start = objective_for("spline", "mi", "tv", torch.empty(0, device="meta"))
    problem = Problem(objective, samples)
    optimizer = catalog.OPTIMIZERS[name].load()(start, 1, None, Settings())
    for _ in range(7):
        problem.draw()
        assert optimizer.step(start, problem).is_meta


@given(seeds, st.integers(1, 3), st.tuples(*[st.integers(2, 30)] * 3))
def test_both_samplers_agree_with_each_other_and_scipy(seed, channels, shape):
    image = noise(seed, channels, *shape).float()
    points = Lattice(np.full(3, -1.0), (np.array(shape) + 1) / [5, 24, 25], (5, 24, 25))
    displacement = (noise(seed + 1, 3, *points.shape) - 0.5).float()
    d_values = noise(seed + 2, channels, *points.shape).float()
    outputs = []
    for kind in (NumbaSampler, TorchSampler):
        sampler = kind(image, points.axes_mm(), POSE)
        values, inside = sampler.sample(displacement)
        outputs.append((values, inside, sampler.slopes().clone(), sampler.pull_back(d_values)))

    moved = torch.stack(torch.meshgrid(points.axes_mm(), indexing="ij")) + displacement
    index = np.tensordot(POSE[:3, :3], moved, 1) + POSE[:3, 3, None, None, None]
    expected = ndimage.map_coordinates(image[0], index, order=1, mode="nearest")
    np.testing.assert_allclose(outputs[0][0][0], expected, atol=2e-5)
    # Slopes jump at voxel centres and at the border, where rounding may pick either side.
    clear = torch.from_numpy((np.abs(2 * index - np.round(2 * index)) > 1e-3).all(axis=0))
    for fused, plain in zip(*outputs, strict=True):
        torch.testing.assert_close(fused[..., clear], plain[..., clear], atol=1e-4, rtol=1e-4)
    assert not outputs[0][3][:, ~outputs[0][1][0]].any()


@given(seeds, st.tuples(*[st.integers(32, 50)] * 3), st.floats(0.3, 3), st.floats(0, 3))
def test_banded_filter_equals_the_dense_product(seed, shape, step, sigma):
    matrices = [separable.resampling(torch.arange(0, n, step).double(), n, sigma) for n in shape]
    matrices[0][0] = 0
    volume = noise(seed, 2, *shape)
    expected = separable.apply(volume, matrices)
    found = separable.apply(volume.float(), [matrix.float() for matrix in matrices])
    torch.testing.assert_close(found, expected.float())
    torch.testing.assert_close(
        expected[:, -1], torch.einsum("czyx,z,jy,ix->cji", volume, matrices[0][-1], *matrices[1:])
    )


@given(
    seeds,
    st.tuples(*[st.integers(2, 37)] * 3),
    st.sampled_from(["lcc", "lcc2"]),
    st.sampled_from(["spline", "affine"]),
    st.booleans(),
)
def test_the_fused_iteration_equals_torchs(seed, shape, metric, kind, is_complicated):
    points, found = Lattice(np.zeros(3), np.full(3, 2.0), shape), []
    knots = spline.knots_over(points.box, np.full(3, 7.0))
    for like in (torch.empty(0), torch.empty(0, dtype=torch.float64)):
        fixed, moving, coverage = (noise(seed + n, 1, *shape).to(like) for n in range(3))
        coverage = 0.5 + coverage / 2 if is_complicated else None
        is_spline = kind == "spline"
        model = (
            spline.SplineModel(knots, points, like)
            if is_spline
            else LinearModel(kind, points, like)
        )
        volumes = Volume(fixed, coverage, points), Volume(moving, coverage, points)
        objective = Objective(model, catalog.METRICS[metric].load(), *volumes, POSE)
        if is_complicated:
            objective.held_field = noise(seed + 4, 3, *shape).to(like)
        found.append(
            objective(noise(seed + 3, *((3, *knots.shape) if is_spline else (12,))).to(like))
        )
    (loss, gradient), (expected_loss, expected) = found
    assert float(loss) == pytest.approx(float(expected_loss), abs=1e-4)
    assert (gradient - expected).norm() <= 0.02 * expected.norm()


def test_refitting_on_finer_knots_keeps_the_field():
    coarse, finer = noise(1, 3, *KNOTS.shape), spline.knots_over(POINTS.box, np.full(3, 2.5))
    before = spline.SplineModel(KNOTS, POINTS, coarse).field(coarse)
    after = spline.SplineModel(finer, POINTS, coarse).field(spline.refitted(coarse, KNOTS, finer))
    torch.testing.assert_close(after, before, atol=0.01, rtol=0)
