"""A tensor as text."""

from ._core import Tensor, support


def describe(x: Tensor) -> str:
    """This is in Python so that the observer of a trace sees the call: a traced float's text is not the float's."""
    return support.text_of(x)
