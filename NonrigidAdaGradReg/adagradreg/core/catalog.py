"""Every metric, regularizer and optimizer, by name. Looking at the list imports no torch."""

import pkgutil
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Entry:
    help: str
    path: str

    def load(self) -> Any:
        return pkgutil.resolve_name(f"adagradreg.numerics.{self.path}")


METRICS = {
    "lcc": Entry("local correlation, for one contrast", "metrics.lcc:LocalCorrelation"),
    "lcc2": Entry("squared local correlation, for two", "metrics.lcc:SquaredLocalCorrelation"),
    "ncc": Entry("correlation over the whole overlap", "metrics.ncc:GlobalCorrelation"),
    "msd": Entry(
        "mean squared difference, for equal intensities", "metrics.msd:MeanSquaredDifference"
    ),
    "mi": Entry("mutual information", "metrics.mi:MutualInformation"),
    "nmi": Entry("normalised mutual information", "metrics.mi:NormalisedMutualInformation"),
    "lcc_nmi": Entry("lcc plus nmi, for two people", "metrics.lcc_nmi:CorrelationAndInformation"),
    "mind": Entry("self-similarity descriptors, for two contrasts", "metrics.mind:Mind"),
}

REGULARIZERS = {
    "tv": Entry("total variation, which lets organs slide", "regularizers.tv:TotalVariation"),
    "diffusion": Entry("smooth everywhere", "regularizers.diffusion:Diffusion"),
}

OPTIMIZERS = {
    "adagrad": Entry("AdaGrad with momentum", "optimizers.adagrad:AdaGrad"),
    "adam": Entry("Adam", "optimizers.adam:Adam"),
    "adamax": Entry("Adamax", "optimizers.adamax:Adamax"),
    "adamp": Entry("AdamP", "optimizers.adamp:AdamP"),
    "rangerqh": Entry("RangerQH", "optimizers.rangerqh:RangerQh"),
    "sgd": Entry("plain gradient descent", "optimizers.sgd:Sgd"),
    "lbfgs": Entry("L-BFGS", "optimizers.lbfgs:Lbfgs"),
    "asgd": Entry("adaptive stochastic gradient descent", "optimizers.asgd:Asgd"),
}
