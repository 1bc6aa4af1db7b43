"""Threads, forks, signals and exit, while kernels run. Each test has a process of its own, with caps."""

import contextlib
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from capping import capped, in_capped_process
from checking import GPU

import onefold as of

CALLERS = 8


def mixed_work(seed, device="cpu"):
    """Plans, kernels, library calls and gradients. The references avoid NumPy's BLAS, which a fork can leave locked."""
    a = np.random.default_rng(seed).normal(size=(150 + seed % 5, 150))
    x = of.asarray(a, device=device)
    fetch = lambda result: np.asarray(result.to_device("cpu"))
    assert_near = lambda got, want: np.testing.assert_allclose(got, want, atol=1e-9)
    assert_near(fetch(shared_function(x)), np.tanh(np.einsum("ik,jk", a, a)).sum(1))
    assert_near(fetch(of.grad(lambda x: of.sum(of.sin(x) * x))(x)), np.sin(a) + a * np.cos(a))
    solution = of.linalg.solve(x[:150] + 50 * of.eye(150, device=device), x[0])
    assert_near(np.einsum("ij,j", a[:150] + 50 * np.eye(150), fetch(solution)), a[0])
    x += x[::-1]
    return fetch(x)


@of.compile
def shared_function(x):
    return of.sum(of.tanh(x @ x.T), axis=1)


@of.compile
def long_function(x, rounds):
    for _ in range(rounds):
        x = x @ x
    return x


def averaging_matrix(size):
    """Its square is itself, exactly, if the size is a power of two."""
    return of.full((size, size), 1 / size)


@contextlib.contextmanager
def in_background(work, threads):
    done = threading.Event()

    def repeat(thread):
        while not done.is_set():
            work(thread)

    with ThreadPoolExecutor(threads) as pool:
        results = pool.map(repeat, range(threads))
        try:
            yield
        finally:
            done.set()
        list(results)


def assert_threads_agree_with_one(device):
    seeds = range(5 * CALLERS)
    with ThreadPoolExecutor(CALLERS) as pool:
        together = list(pool.map(lambda seed: mixed_work(seed, device), seeds))
    for seed in seeds[:CALLERS]:
        np.testing.assert_array_equal(together[seed], mixed_work(seed, device))


@capped
def test_eight_threads_call_at_once():
    for path in of.cpu_paths():
        of.set_cpu_path(path)
        assert_threads_agree_with_one("cpu")


@pytest.mark.full
@pytest.mark.opencl
@capped
def test_eight_threads_share_a_device():
    assert_threads_agree_with_one(GPU)


@capped
def test_another_thread_runs_during_a_kernel():
    """It sees the first element written and the last one not, which it could not if the kernel held the GIL."""
    sys.setswitchinterval(1e-4)
    of.set_num_threads(1)
    memory, seen = np.zeros(1 << 24, np.float32), threading.Event()
    x = of.asarray(memory)

    def look(_):
        first = memory[0]
        if first > memory[-1]:
            seen.set()

    with in_background(look, 1):
        for _ in range(500):
            if not seen.is_set():
                x += 1
    assert seen.is_set()


@capped
def test_a_forked_child_works_after_the_threads_have_started():
    of.set_num_threads(2)
    x = of.ones((512, 512))
    work = lambda: of.sum(of.exp(x @ x - 512)).item()
    assert work() == 512 * 512
    if (child := os.fork()) == 0:
        os._exit(0 if work() == 512 * 512 and of.max(of.tanh(x - 1)).item() == 0 else 1)
    assert os.waitpid(child, 0)[1] == 0


@capped
def test_a_child_forked_while_other_threads_work_can_work_too():
    mixed_work(0)  # a child would wait for ever for an import that another thread had begun
    with in_background(lambda _: mixed_work(time.monotonic_ns()), 3):
        for seed in range(20):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                status = 1
                try:
                    mixed_work(seed)
                    status = 0
                finally:
                    os._exit(status)
            assert os.waitpid(child, 0)[1] == 0


def interrupted(call):
    """The exception of a Ctrl-C that comes while `call` runs."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        call()
    return caught.value


@capped
def test_ctrl_c_stops_a_long_compiled_run():
    """The whole run is 3e14 operations, far beyond the cap on time."""
    x = averaging_matrix(2048)
    of.explain(long_function, x, 20_000)
    error = interrupted(lambda: long_function(x, 20_000))
    assert not hasattr(error, "__notes__")
    assert of.all(long_function(x, 2) == x).item()


@capped
def test_ctrl_c_says_when_an_argument_may_be_partly_written():
    @of.compile
    def update(step, x):
        step += 1
        return long_function(x, 20_000)

    step, x = of.zeros(4), averaging_matrix(2048)
    of.explain(update, step, x)
    notes = getattr(interrupted(lambda: update(step, x)), "__notes__", [])
    assert ["partly written" in note for note in notes] == [True] * int(step[0].item())


AT_EXIT = """
import itertools, threading, time
from test_threads import *
def forever(work):
    threading.Thread(target=lambda: [work(i) for i in itertools.count()], daemon=True).start()
forever(lambda i: mixed_work(i).sum())
forever(lambda i: long_function(averaging_matrix(1024), 1000).size)
forever(lambda i: of.compile(lambda x: (time.sleep(0.01), x * i)[1])(of.ones(2)))
forever(lambda i: of.topk(of.ones(4), 2).values)
time.sleep(0.5)
"""


def test_the_program_exits_cleanly_while_daemon_threads_work():
    for _ in range(3):
        result = in_capped_process(AT_EXIT)
        assert (result.returncode, result.stderr) == (0, "")
