"""ASGD's step size: Klein et al.'s estimate (2009), and Qiao et al.'s faster one (2014)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from adagradreg.numerics.problem import Problem

A = 20
_QIAO_PERTURBATIONS = 2


@dataclass(frozen=True)
class Decay:
    a: Tensor
    f_min: Tensor | float = -0.8
    omega: Tensor | float = 1e-6

    def sigmoid(self, x: Tensor) -> Tensor:
        """Qiao's eq. 2 with f_max = 1: it rises from f_min through 0 to 1."""
        return torch.add(
            torch.div(1 - self.f_min, 1 - torch.exp(-x / self.omega) / self.f_min), self.f_min
        )


def estimate(name: str, problem: Problem, parameters: Tensor, delta_mm: float) -> Decay:
    if name in ("am", "eta_am"):
        # Qiao's eq. 8, with A + 1 because the gain starts at a / (A + 1).
        a = delta_mm * (A + 1) / problem.spread_mm(problem.exact_gradient(parameters))
        if name == "eta_am" and problem.is_sampled:
            signal, noise = _signal_and_noise(problem, parameters, delta_mm, _QIAO_PERTURBATIONS)
            a = a * signal / (signal + noise)
        return Decay(a)
    norms = problem.jacobian()
    count = max(2, math.ceil(32 * (norms.norm_c / norms.trace_c) ** 2))
    signal, noise = _signal_and_noise(problem, parameters, delta_mm, count)
    eta = signal / (signal + noise)
    a = eta * A * delta_mm / (signal / norms.trace_c * norms.max_jcj).sqrt()
    if name == "original_a":
        return Decay(a)
    omega = (0.1 * noise / norms.trace_c * norms.norm_c).clamp(min=1e-14)
    return Decay(a, -0.99 + 0.98 * eta, omega)


def _signal_and_noise(
    problem: Problem, parameters: Tensor, delta_mm: float, count: int
) -> tuple[Tensor, Tensor]:
    """Return the mean squared norm of the exact gradient, and of the sampled one's error."""
    sd = delta_mm / math.sqrt(problem.jacobian().max_jj)
    signal, noise = parameters.new_zeros(()), parameters.new_zeros(())
    for _ in range(count):
        perturbed = parameters + sd * problem.noise(parameters)
        exact = problem.exact_gradient(perturbed)
        signal = signal + exact.square().sum() / count
        if problem.is_sampled:
            problem.draw()
            noise = noise + (problem(perturbed)[1] - exact).square().sum() / count
    return signal.clamp(min=1e-30), noise
