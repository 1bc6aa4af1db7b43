import numpy as np
import pytest
from checking import fetched
from records.random import random_bits, threefry

import onefold as of

# Random123's known answers for Threefry-2x32-20: key, counter and output.
KNOWN_ANSWERS = [
    ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
    ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
    ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
]


@pytest.mark.parametrize(("key", "counter", "output"), KNOWN_ANSWERS)
def test_known_answers(key, counter, output, device):
    assert threefry(key, counter) == output
    seed, offset = (high << 32 | low for high, low in (key, counter))
    assert of.random_bits((), seed, offset, device=device).item() == output[0] ^ output[1]


@pytest.mark.parametrize("offset", [2**31 - 20, 2**32 - 20, -20])
def test_the_counter_carries_and_wraps(offset, device):
    got = fetched(of.random_bits(37, 7, offset, device=device), device)
    np.testing.assert_array_equal(got, random_bits((37,), 7, offset))


def test_an_offset_continues_the_sequence(device):
    whole = fetched(of.random_bits((3, 100_003), 5, device=device), device)
    np.testing.assert_array_equal(whole[2], of.random_bits(100_003, 5, 200_006))
    np.testing.assert_array_equal(whole[2, -9:], random_bits((9,), 5, 300_000))


def test_it_is_one_kernel_of_the_cpu_path(cpu_path):
    kernels = of.explain(lambda: of.random_bits(1000, 2**40, 9)).kernels
    assert [kernel.path for kernel in kernels] == [cpu_path]


@pytest.mark.peers
@pytest.mark.parametrize("seed", [0, 42, 2**63 + 12345])
def test_against_jax(seed):
    import jax

    key = jax.random.wrap_key_data(np.array(divmod(seed, 2**32), np.uint32), impl="threefry2x32")
    with jax.threefry_partitionable(True):
        np.testing.assert_array_equal(of.random_bits((5, 1001), seed), jax.random.bits(key, (5, 1001), np.uint32))
