"""Picks the parameters of a test that run without --full."""

import pytest


def short_on(choices, *kept):
    """The choices as pytest's parameters. All but those kept run only with --full."""
    values = lambda choice: choice if isinstance(choice, tuple) else (choice,)
    assert all(each in choices for each in kept)
    return [choice if choice in kept else pytest.param(*values(choice), marks=pytest.mark.full) for choice in choices]
