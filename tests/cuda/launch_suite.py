"""Makes the calls of the operator suite on "cuda". The mock runs no kernel, so values are not checked.

usage: ONEFOLD_TEST_GPU=cuda launch_suite.py short|full
"""

import contextlib
import itertools
import sys

import numpy as np
import test_gpu_coverage as coverage
import test_gradients as gradients
import test_operators_on_gpu as suite
import test_special_values_on_gpu as special_values
from checking import DTYPES, HALVES, array, pull_back
from records import RECORDS
from records.record import Record
from sampling import DEFINED, in_turn, samples

import onefold as of

Record.check = lambda *arguments: None
np.seterr(all="ignore")


def countable_samples(name, dtype):
    """The mock answers 1 to every count, which an empty operand cannot have."""
    return [sample for sample in samples(name, dtype) if RECORDS[name].traceable or all(x.size for x in sample[1])]


suite.samples = countable_samples


@contextlib.contextmanager
def on_blank_matrices():
    """No kernel runs, so a factorisation and its checks see whatever the memory held, which is mostly zeros."""
    reasons = [
        "must not be singular",
        "must be positive definite",
        "rtol must be",
        "a rank needs",
        "the gradient",
        "unknown answer",
        "did not converge",
    ]
    try:
        yield
    except ValueError as error:
        if not any(reason in str(error) for reason in reasons):
            raise


def launch_short_suite():
    for name in DEFINED:
        with on_blank_matrices():
            coverage.check([name], lambda function: function)
    for dtype, count in itertools.product(DTYPES, (1, 2)):
        special_values.results_on("cuda", *special_values.elementwise_case(dtype, count)[1:])


def launch_operators():
    for test in (
        suite.test_values,
        suite.test_shape_and_device_where_values_are_unspecified,
        suite.test_strided_inputs,
        suite.test_inputs_that_repeat_their_elements,
        suite.test_out_is_written_and_nothing_around_it,
        suite.test_out_may_overlap_an_input,
    ):
        for name in next(mark for mark in test.pytestmark if mark.name == "parametrize").args[1]:
            if "_out_" in test.__name__ and not RECORDS[name].traceable:
                continue  # out has the true count of elements
            with on_blank_matrices():
                test(name)


def launch_gradients():
    for name, order in gradients.ORDERS:
        for problem, weights, directions, *_ in gradients.samples_on("cuda", name, order):
            if not RECORDS[name].traceable:  # its result has the mock's count of elements, which the weights do not fit
                of.grad(lambda point, ours=problem.ours: of.sum(of.abs(ours(point))))(problem.tensors(problem.point))
                continue
            with on_blank_matrices():
                of.compile(gradients.nested_gradient(problem, weights, directions))(problem.tensors(problem.point))
            if order == 1:
                dtype = in_turn(("float32", *HALVES), name)
                cotangent = problem.tensor(array(weights, RECORDS[name].result(dtype)))
                with on_blank_matrices():
                    pull_back(problem.ours, cotangent, problem.tensors(array(x, dtype) for x in problem.point))


launch_short_suite()
if sys.argv[1] == "full":
    launch_operators()
    launch_gradients()

# The records' tensors are small. These take the other schedules, and 64-bit indices.
for shape in [(3, 512), (3, 4096), (3, 8192), (2, 40000), (600, 40)]:
    for dtype in (of.float32, of.bfloat16):
        x = of.ones(shape, dtype=dtype, device="cuda")
        for axis in (0, 1):
            of.softmax(x, axis)
            of.argmax(x, axis=axis)
of.sum(of.broadcast_to(of.ones((1 << 16,), device="cuda"), (1 << 16, 1 << 16)), axis=1)
