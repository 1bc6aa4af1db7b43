"""einsum on many equations, and the order in which it multiplies."""

import numpy as np
import pytest
from checking import assert_exact

import onefold as of

SIZES = {"a": 2, "b": 3, "c": 4, "D": 2, "e": 1, "F": 3}


def random_problem(rng):
    """With repeated labels, ellipses of any rank, and sizes of 1 that broadcast."""
    written, operands = [], []
    for _ in range(rng.integers(1, 5)):
        labels = list(rng.choice(list(SIZES), rng.integers(4)))
        sizes = {label: 1 if rng.random() < 0.15 else SIZES[label] for label in labels}
        shape = [sizes[label] for label in labels]
        if rng.random() < 0.3:
            at = rng.integers(len(labels) + 1)
            labels.insert(at, "...")
            shape[at:at] = [size if rng.random() < 0.7 else 1 for size in (2, 3)[rng.integers(3) :]]
        written.append("".join(labels))
        operands.append(rng.integers(-3, 4, shape))
    equation = ",".join(written)
    if rng.random() < 0.7:
        kept = [label for label in SIZES if label in equation and rng.random() < 0.5]
        equation += "->" + "".join(rng.permutation([*kept, "..."]))
    return equation, operands


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_random_equations(dtype):
    rng = np.random.default_rng(len(dtype))
    for _ in range(200):
        equation, operands = random_problem(rng)
        got = of.einsum(equation, *(of.asarray(x.astype(dtype)) for x in operands))
        np.testing.assert_array_equal(got, np.einsum(equation, *operands).astype(dtype), equation, strict=True)


def test_an_ellipsis_that_the_output_lacks_is_summed():
    assert_exact(of.einsum("...i->i", of.ones((2, 3, 4))), [6] * 4, "float32")


def test_the_operands_may_be_listed_or_be_numbers():
    x = of.asarray([1, 2], dtype=of.int8)
    assert_exact(of.einsum("i,i", [x, x]), 5, "int8")
    assert_exact(of.einsum("i,", x, 3), [3, 6], "int8")


def test_half_types_round_once():
    x = of.full((2, 2), 300, dtype=of.float16)
    assert_exact(of.einsum("ij,jk,kl", x, x, of.eye(2, dtype=of.float16) / 8), np.full((2, 2), 22500), "float16")


def steps(equation, *shapes):
    return of.explain(lambda *operands: of.einsum(equation, *operands), *map(of.ones, shapes)).kernels


@pytest.mark.parametrize("equation", ["bij,bjk->bik", "bij,bkj->bik", "bji,bjk->bki"])
def test_a_matrix_product_is_one_step(equation):
    assert [step.schedule for step in steps(equation, (3, 8, 8), (3, 8, 8))] == ["matmul"]


def test_a_chain_starts_at_its_narrow_end():
    for shapes in ([(50, 50), (50, 50), (50, 2)], [(2, 50), (50, 50), (50, 50)]):
        first, _ = steps("ij,jk,kl", *shapes)
        assert "50, 50]" not in first.code.partition("=")[0]


def test_hundreds_of_operands():
    random = np.random.default_rng(0)
    labels = ["".join(random.choice(list("abcdefgh"), random.integers(1, 5), replace=False)) for _ in range(600)]
    operands = [random.uniform(0.9, 1.1, (2,) * len(own)) for own in labels]
    product = np.ones((2,) * 8)
    for own, operand in zip(labels, operands, strict=True):
        product = np.einsum(f"abcdefgh,{own}->abcdefgh", product, operand)
    np.testing.assert_allclose(of.einsum(",".join(labels) + "->ca", *operands), np.einsum("abcdefgh->ca", product))
