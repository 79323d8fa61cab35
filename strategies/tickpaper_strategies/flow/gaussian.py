"""A full-covariance Gaussian: the joint flow's first step, and its baseline."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tickpaper import Array

VOLATILITY = "log_volatility"
IN_VOLATILITIES = ("return_1", "return_5", "return_10", "return_20", "trend")
RIDGE = 1e-6


def volatility_divisors(names: Sequence[str]) -> Array:
    """`features @ divisors` is the log of each feature's unit: the volatility for returns, and else 1."""
    return np.outer(np.equal(names, VOLATILITY), np.isin(names, IN_VOLATILITIES)).astype(float)


class Gaussian(NamedTuple):
    """Of the features in their units. Its density is that of the features as given."""

    divisors: Array
    mean: Array
    whitener: Array  # triangular

    @classmethod
    def fit(cls, features: Array, divisors: Array | None = None, noise: float = 0.0) -> Self:
        """`noise` is the deviation of the noise that dequantises each feature."""
        identity = np.eye(features.shape[1])
        divisors = 0 * identity if divisors is None else divisors
        scaled = features * np.exp(-features @ divisors)
        covariance = np.cov(scaled.T, bias=True)
        covariance += identity * (noise**2 + RIDGE * covariance.diagonal() + 1e-18)
        return cls(divisors, scaled.mean(0), np.linalg.inv(np.linalg.cholesky(covariance)).T)

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.whitener.diagonal()).sum())

    def log_density(self, features: Array) -> Array:
        log_units = features @ self.divisors
        white = (features * np.exp(-log_units) - self.mean) @ self.whitener
        each = -(white**2 + np.log(2 * np.pi)) / 2 - log_units
        return np.asarray(each.sum(1) + self.log_determinant)
