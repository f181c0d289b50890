"""Masked layers, and the networks made of them."""

from jaxpso.models.layers import Dropout, MaskedConv, MaskedDense, dropout

__all__ = ["Dropout", "MaskedConv", "MaskedDense", "dropout"]
