"""Runs PyTorch's operator database through the back end, in float32 and in both directions, and compares with eager.

It prints a line for each entry, and then the totals. The exit status is 1 if a result is wrong. PyTorch's tests need
the package expecttest.
"""

import argparse
import fnmatch
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.testing._internal import common_methods_invocations as database
from torch.utils._pytree import tree_leaves, tree_map_only

import onefold.torch

UNINITIALISED = ["empty", "empty_*", "new_empty", "new_empty_*"]
# Each library chooses the signs of vectors, and the order of a general matrix's eigenvalues.
INVARIANTS: dict[str, Callable[..., Any]] = {
    "linalg.eig": lambda values, v: (values.abs().sort().values, v.abs().sum(-1)),
    "linalg.eigvals": lambda values: values.abs().sort().values,
    "linalg.eigh": lambda values, v: (values, v.abs()),
    "linalg.svd": lambda u, s, vh: (u[..., : s.shape[-1]].abs(), s, vh[..., : s.shape[-1], :].abs()),
    "svd": lambda u, s, v: (u[..., : s.shape[-1]].abs(), s, v[..., : s.shape[-1]].abs()),
}


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def spread(samples: list[Any], count: int) -> list[Any]:
    """From the middles of equal parts, since the first and last samples tend to be empty or 0-D."""
    count = min(count, len(samples))
    return [samples[(2 * i + 1) * len(samples) // (2 * count)] for i in range(count)]


def outcome(entry: Any, sample: Any, backend: Any, dtype: Any = torch.float32) -> list[Any]:
    """The results, and the gradients of a weighted sum of them."""

    def operand(x: Any) -> Any:
        return x.detach().to(dtype if x.dtype == torch.float32 else x.dtype).requires_grad_(x.requires_grad)

    args, kwargs = tree_map_only(torch.Tensor, operand, ((sample.input, *sample.args), sample.kwargs))
    operator = entry.op

    def function(*args: Any, **kwargs: Any) -> Any:
        return operator(*args, **kwargs)

    torch.compiler.reset()
    torch.default_generator.manual_seed(0)
    results = (torch.compile(function, backend=backend, dynamic=False) if backend else function)(*args, **kwargs)
    if invariant := INVARIANTS.get(entry.name):
        results = invariant(*results) if isinstance(results, tuple) else invariant(results)
    results = tree_leaves(results)
    inputs = [x for x in tree_leaves((args, kwargs)) if getattr(x, "requires_grad", False)]
    outputs = [y for y in results if getattr(y, "requires_grad", False)]
    if not inputs or not outputs:
        return [*results]
    weights = [torch.linspace(0.5, 1.5, y.numel()).view(y.shape).to(y.dtype) for y in outputs]
    return [*results, *torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)]


def difference(actual: list[Any], expected: list[Any], has_values: bool) -> str | None:
    try:
        for ours, theirs in zip(actual, expected, strict=True):
            if not isinstance(theirs, torch.Tensor):
                assert ours == theirs, f"{ours} is not {theirs}"
            elif not has_values:
                assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), "the shape or the dtype differs"
            else:
                tolerances = {}
                if theirs.is_floating_point() or theirs.is_complex():
                    sizes = theirs.detach().to_dense().abs().nan_to_num(0, 0).flatten().tolist()
                    tolerances = {"rtol": 1e-3, "atol": 1e-4 * max([0.1, *sizes])}
                torch.testing.assert_close(ours, theirs, equal_nan=True, **tolerances)
    except (AssertionError, ValueError) as error:
        return " ".join(str(error).split())
    return None


def fault(entry: Any, sample: Any, expected: list[Any], has_values: bool, backend: Any) -> str | None:
    try:
        return difference(outcome(entry, sample, backend), expected, has_values)
    except Exception as error:
        return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def precisely(entry: Any, sample: Any, expected: list[Any]) -> list[Any]:
    """Eager's outcome in float64, for when its own rounding in float32 is what differs."""
    try:
        pairs = zip(outcome(entry, sample, None, torch.float64), expected, strict=True)
    except RuntimeError:
        return expected
    return [wide.to(narrow.dtype) if isinstance(wide, torch.Tensor) else wide for wide, narrow in pairs]


def verdict(entry: Any, count: int) -> tuple[str, str]:
    graphs = []

    def backend(graph: Any, inputs: Any) -> Any:
        graphs.append(graph)
        return onefold.torch.backend(graph, inputs)

    onefold.torch.reset_fallbacks()
    torch.manual_seed(0)
    has_gradient = entry.supports_autograd and torch.float32 in entry.supported_backward_dtypes("cpu")
    has_passed, obstacle = False, ""
    for sample in spread(list(entry.sample_inputs("cpu", torch.float32, requires_grad=has_gradient)), count):
        try:
            expected = outcome(entry, sample, None)
        except (RuntimeError, AssertionError):  # eager cannot run it here
            continue
        is_random = not torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(0).get_state())
        has_values = not is_random and not matches(entry.name, UNINITIALISED)
        found = fault(entry, sample, expected, has_values, backend)
        if found is None or fault(entry, sample, precisely(entry, sample, expected), has_values, backend) is None:
            has_passed = True
        elif fault(entry, sample, expected, has_values, "aot_eager") is None:
            return "wrong", f"{found} for {sample.summary()}"
        else:
            obstacle = f"a sample fails with PyTorch's own aot_eager too: {found}"
    if names := sorted({case.operator_name for case in onefold.torch.fallbacks()}):
        return "falls back", " ".join(names)
    return "runs" if graphs and has_passed else "not reached", obstacle


def entries(patterns: list[str]) -> Iterator[Any]:
    for entry in database.op_db:
        if torch.float32 in entry.supported_dtypes("cpu") and matches(entry.full_name, patterns):
            yield entry


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="entries, with wildcards")
    parser.add_argument("--samples", type=int, default=3, help="how many of each entry's samples to run")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch._dynamo.config.capture_scalar_outputs = True
    torch._dynamo.config.capture_dynamic_output_shape_ops = True
    # Dynamo cannot trace this wrapper, so the entries that draw random numbers would not reach a back end.
    database.wrapper_set_seed = lambda operator, *args, **kwargs: operator(*args, **kwargs)
    totals: Counter[str] = Counter()
    for entry in entries(options.names):
        kind, detail = verdict(entry, options.samples)
        totals[kind] += 1
        print(entry.full_name, kind, detail, sep="\t", flush=True)
    print(", ".join(f"{kind}: {count}" for kind, count in totals.most_common()))
    return int(totals["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
