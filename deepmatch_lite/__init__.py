"""Propensity score matching, latent-space matching and targeted learning."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0.dev0"

# Names load on first use, so that a plain import pays for neither torch nor scikit-learn.
_HOMES = {
    "match": "matching.match",
    "deepmatch": "matching.deepmatch",
    "Match": "matching.result",
    "balance": "matching.balance",
    "Autoencoder": "latent.autoencoder",
    "read_table": "reading.formats",
    "Design": "design",
    "Effect": "effect",
    "e_value": "sensitivity",
    "gcomp": "estimators.api",
    "ipw": "estimators.api",
    "aipw": "estimators.api",
    "tmle": "estimators.api",
    "Fit": "estimators.result",
    "SuperLearner": "estimators.super_learner",
}
_MODULES = ("datasets", "nis", "plots", "studies")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
