"""Update rules against independent ones, and step sizes against their definitions."""

import math

import numpy as np
import pytest
import pytorch_optimizer
import torch
from test_numerics import KNOTS, POINTS, noise, objective_for

import adagradreg
from adagradreg.core import catalog
from adagradreg.core.progress import Monitor
from adagradreg.core.settings import SPECS, Settings
from adagradreg.numerics.optimizers.estimators import estimate
from adagradreg.numerics.problem import Problem
from adagradreg.numerics.regularizers.airlab import NormalisedDiffusion
from adagradreg.registration.descent import descend
from adagradreg.registration.schedule import Level

DOUBLE = torch.empty(0, dtype=torch.float64)
STEP = 0.05


class Toy:
    """A problem from a formula, by autograd."""

    is_sampled, scale = False, 1.0

    def __init__(self, formula):
        self.formula = formula

    def __call__(self, parameters):
        at = parameters.detach().clone().requires_grad_()
        loss = self.formula(at)
        return loss.detach(), torch.autograd.grad(loss, at)[0]

    def draw(self):
        pass

    def spread_mm(self, change):
        return change.abs().max().clamp(min=1e-20)


def valley(p):
    return (noise(7, *p.shape) * 30 * (p - 0.3) ** 2).sum() + p.cos().sum() + p.sum() ** 2 / 50


def scale_free(p):
    return (p / p.norm() * noise(7, *p.shape)).sum()


def scale_free_by_row(p):
    return (p / p.norm(dim=1, keepdim=True) * noise(7, *p.shape)).sum()


REFERENCES = {
    "adagrad": lambda p: torch.optim.Adagrad(p, STEP),
    "adam": lambda p: torch.optim.Adam(p, STEP),
    "adamax": lambda p: torch.optim.Adamax(p, STEP),
    "adamp": lambda p: pytorch_optimizer.AdamP(p, STEP),
    "rangerqh": lambda p: pytorch_optimizer.Lookahead(
        pytorch_optimizer.QHAdam(p, STEP, nus=(0.7, 1.0)), k=6, alpha=0.5
    ),
    "sgd": lambda p: torch.optim.SGD(p, STEP / 5),
    "lbfgs": lambda p: torch.optim.LBFGS(p, STEP, max_iter=1, history_size=10),
}


@pytest.mark.parametrize(
    ("name", "formula"),
    [(name, valley) for name in REFERENCES] + [("adamp", scale_free), ("adamp", scale_free_by_row)],
)
def test_each_rule_step_for_step(name, formula):
    ours = noise(1, 3, 8)
    theirs = ours.clone().requires_grad_()
    reference = REFERENCES[name]([theirs])
    optimizer = catalog.OPTIMIZERS[name].load()(
        ours, 1, reference.param_groups[0]["lr"], Settings(momentum=0)
    )

    def closure():
        loss, theirs.grad = Toy(formula)(theirs)
        return loss

    for _ in range(20):
        optimizer.step(ours, Toy(formula))
        reference.step(closure)
        torch.testing.assert_close(ours, theirs.detach(), atol=1e-5, rtol=0)


def test_asgd_step_for_step():
    """Against Qiao's eq. 2, in plain Python."""
    ours, time, previous, times = noise(1, 3, 8), 0, None, []
    theirs = ours.clone()
    optimizer = catalog.OPTIMIZERS["asgd"].load()(ours, 1, 0.04, Settings())
    for _ in range(30):
        optimizer.step(ours, Toy(valley))
        gradient = Toy(valley)(theirs)[1]
        theirs = theirs - 0.04 * 21 / (20 + time + 1) * gradient
        if previous is not None:
            x = -float((gradient * previous).sum())
            time = max(0, time - 0.8 + 1.8 / (1 + math.exp(min(-x / 1e-6, 500)) / 0.8))
        previous = gradient
        times.append(time)
        torch.testing.assert_close(ours, theirs)
    assert min(np.diff(times)) < 0 < max(np.diff(times))


def test_momentum_carries_a_share_of_the_last_step():
    parameters = torch.zeros(2, dtype=torch.float64)
    optimizer = catalog.OPTIMIZERS["adagrad"].load()(parameters, 1, 1, Settings(momentum=0.5))
    for _ in range(2):
        optimizer.step(parameters, Toy(torch.sum))
    np.testing.assert_allclose(parameters, -(1 + 0.5 + 0.5**0.5))


@pytest.mark.parametrize("model", ["spline", "affine"])
@pytest.mark.parametrize("name", [name for name in catalog.OPTIMIZERS if name != "lbfgs"])
def test_the_first_step_moves_the_voxels_by_delta(name, model):
    objective, start = objective_for(model, "ncc", "tv", DOUBLE)
    parameters = start.clone()
    optimizer = catalog.OPTIMIZERS[name].load()(parameters, 0.7, None, Settings(estimator="am"))
    optimizer.step(parameters, Problem(objective))
    lengths = np.linalg.norm(objective.model.field(parameters - start), axis=0)
    assert lengths.mean() + 2 * lengths.std(ddof=1) == pytest.approx(0.7)


@pytest.mark.parametrize("model", ["spline", "rigid"])
def test_jacobian_norms_equal_those_of_the_dense_matrices(model):
    objective, start = objective_for(model, "ncc", "tv", DOUBLE)
    units = torch.eye(start.numel()).double().view(-1, *start.shape)
    j = torch.stack([objective.model.field(unit).flatten(1).T.clone() for unit in units], dim=2)
    c = j.flatten(0, 1).T @ j.flatten(0, 1) / len(j)

    def largest(products):
        return (products.diagonal(dim1=1, dim2=2).sum(1) + 8**0.5 * products.norm(dim=(1, 2))).max()

    expected = c.trace(), c.norm(), largest(j @ j.mT), largest(j @ c @ j.mT)
    np.testing.assert_allclose(list(vars(objective.model.norms()).values()), expected)


def sampled_problem(samples, seed=0):
    # No regularizer, whose gradient sampling would leave exact.
    objective, start = objective_for("spline", "msd", None, DOUBLE)
    return Problem(objective, samples, seed, scale=1.0), start


def test_samples_are_fresh_seeded_and_average_to_the_exact_gradient():
    def gradients(seed, count):
        problem, start = sampled_problem(500, seed)
        return torch.stack([(problem.draw(), problem(start)[1])[1] for _ in range(count)])

    many, (problem, start) = gradients(0, 300), sampled_problem(0)
    exact = problem.exact_gradient(start)
    assert (many[0] - exact).norm() > 0.2 * exact.norm()
    standard_error = many.std(dim=0).norm() / len(many) ** 0.5
    assert (many.mean(dim=0) - exact).norm() < 1.3 * standard_error
    assert torch.equal(gradients(0, 2), many[:2])
    assert not torch.equal(gradients(1, 1)[0], many[0])


def test_noise_lowers_the_step_and_shapes_kleins_sigmoid():
    noisy, exact = (
        {e: estimate(e, *sampled_problem(n), 1.0) for e in SPECS["estimator"].choices}
        for n in (60, 0)
    )
    assert exact["eta_am"].a == exact["am"].a == pytest.approx(noisy["am"].a)
    assert 0 < noisy["eta_am"].a < 0.7 * noisy["am"].a
    assert noisy["original"].a == noisy["original_a"].a < 0.7 * exact["original"].a
    assert (noisy["original_a"].f_min, noisy["original_a"].omega) == (-0.8, 1e-6)
    assert -0.99 < noisy["original"].f_min < -0.3
    assert exact["original"].f_min == pytest.approx(-0.01)
    limits = noisy["original"].sigmoid(torch.tensor([-1e9, 0, 1e9]).double())
    np.testing.assert_allclose(limits, [noisy["original"].f_min, 0, 1], atol=1e-12)


@pytest.mark.parametrize("name", catalog.OPTIMIZERS)
def test_scaling_the_loss_changes_nothing(name):
    def outcome(factor):
        objective, parameters = objective_for("spline", "ncc", "tv", DOUBLE)
        plain = type(objective).__call__
        objective.__class__ = type(
            "Scaled",
            (type(objective),),
            {"__call__": lambda s, p: [factor * t for t in plain(s, p)]},
        )
        descend(
            Problem(objective), parameters, Level(1, 6, 20), Settings(optimizer=name), Monitor()
        )
        return parameters

    torch.testing.assert_close(outcome(1e-9), outcome(1e3), atol=1e-5, rtol=0)


def test_airlabs_diffusion_of_a_ramp():
    unit_mm, voxel_mm = (
        torch.tensor([100.0, 50, 80]).double().view(3, 1, 1, 1),
        np.array([2.0, 3, 4]),
    )
    ramp = torch.zeros(3, *KNOTS.shape).double()
    ramp[1] = 0.1 * KNOTS.axes_mm()[2]
    value, _ = NormalisedDiffusion(KNOTS, POINTS.box, 7, voxel_mm, unit_mm)(ramp)
    covered = np.prod(KNOTS.shape[:2]) * (KNOTS.shape[2] - 1) * 6**3 / POINTS.box.extent_mm.prod()
    assert float(value) == pytest.approx(7 * (0.1 * 4 / 50) ** 2 * 4 / 3 * covered)


@pytest.mark.parametrize("early_stopping", [True, False])
def test_early_stopping_leaves_a_converged_level(early_stopping):
    parameters, settings = torch.ones(3), Settings(early_stopping=early_stopping)
    losses = descend(
        Toy(lambda p: p.square().sum()), parameters, Level(0.6, 0, 200), settings, Monitor()
    ).losses
    assert (len(losses) < 50) if early_stopping else (len(losses) == 200)
    assert parameters.abs().max() < 0.01


def test_patience_goes_back_to_the_best_iterate():
    parameters, level = torch.ones(1), Level(1, 0, 200, step=1.1, patience=10)
    losses = descend(
        Toy(lambda p: p.square().sum()), parameters, level, Settings(optimizer="sgd"), Monitor()
    ).losses
    assert (len(losses), float(parameters)) == (12, 1)


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(adagradreg.RegistrationError, match="not finite"):
        descend(Toy(lambda p: p.sum() / 0), torch.ones(3), Level(1, 0, 9), Settings(), Monitor())
