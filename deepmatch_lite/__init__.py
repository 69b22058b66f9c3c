"""Propensity score matching, weighting, latent-space matching and targeted learning."""

import sys

import lazy_loader

from .reading import datasets

__version__ = "0.2.0.dev0"

# The names in __init__.pyi load on first use, so that an import pays for neither torch nor
# scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Lets `from deepmatch_lite.datasets import nsw` work, as the API reference spells it.
sys.modules[f"{__name__}.datasets"] = datasets
