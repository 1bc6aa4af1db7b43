"""Real processes on loopback. They are forked from one server, which imports PyTorch once."""

import datetime
import multiprocessing
import os
import signal
import sys
import time
from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
from checking import GPU
from commands import run
from manual import snippets

import onefold as of

pytestmark = pytest.mark.peers

PATIENCE = 120  # seconds; only a hang takes so long
Pair = namedtuple("Pair", "first second")


def member(body, rank, size, store):
    from onefold import distributed

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init("gloo", PATIENCE, init_method=store.as_uri(), rank=rank, world_size=size)
    assert (distributed.rank(), distributed.world_size()) == (rank, size)
    body(distributed, rank)
    distributed.shutdown()


def exit_codes(body, folder, size=2):
    """Runs body(onefold.distributed, rank) in each process of a group."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["onefold.distributed", "pytest"])
    processes = [context.Process(target=member, args=(body, rank, size, folder / "store")) for rank in range(size)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(PATIENCE)
        process.kill()
    return [process.exitcode for process in processes]


def assert_is(result, expected):
    assert isinstance(result, of.Tensor)
    np.testing.assert_array_equal(np.asarray(result), expected, strict=True)


def values_of(rank):
    """Small multiples of 3, so that sums and means are exact."""
    numbers = 3 * np.random.default_rng(rank).integers(0, 9, (6, 4))
    arrays = {
        dtype.name: numbers.astype(ml_dtypes.bfloat16 if dtype == of.bfloat16 else dtype.name) for dtype in of.DType
    }
    arrays["complex64"] = arrays["complex64"] * (1 - 2j)
    return arrays | {
        "strided": numbers[::-1, ::2],
        "empty": np.zeros((0, 2), "f4"),
        "no columns": np.zeros((3, 0), "i1"),
    }


def reduced(arrays, op):
    """As NumPy has it, but that half types are summed in float32, and that a mean of integers is float32."""
    dtype = arrays[0].dtype
    if op == "mean" and dtype.kind in "biu":
        return np.mean(arrays, axis=0).astype("f4")
    if dtype.name in ("float16", "bfloat16"):
        return getattr(np, op)(np.array(arrays, "f4"), axis=0).astype(dtype)
    return getattr(np, op)(arrays, axis=0)


def collectives(distributed, rank):
    everyone = [values_of(other) for other in range(3)]
    own = {name: of.asarray(array) for name, array in values_of(rank).items()}
    for bucket_bytes in (1, 1 << 20):
        gathered = distributed.all_gather(own, bucket_bytes=bucket_bytes)
        received = distributed.broadcast(own, 1, bucket_bytes=bucket_bytes)
        for name in own:
            assert_is(gathered[name], np.concatenate([values[name] for values in everyone]))
            assert_is(received[name], everyone[1][name])
        for op in ("sum", "mean", "max", "min"):
            given = {name: x for name, x in own.items() if op in ("sum", "mean") or "complex" not in name}
            whole = distributed.all_reduce(given, op, bucket_bytes=bucket_bytes)
            part = distributed.reduce_scatter(given, op, bucket_bytes=bucket_bytes)
            for name in given:
                expected = reduced([values[name] for values in everyone], op)
                assert_is(whole[name], expected)
                assert_is(part[name], np.split(expected, 3)[rank])
    for name, x in own.items():
        assert_is(x, everyone[rank][name])


def test_collectives_give_what_numpy_does_for_every_dtype(tmp_path):
    assert exit_codes(collectives, tmp_path, size=3) == [0, 0, 0]


def edges(distributed, rank):
    import torch.distributed

    vector = of.asarray([rank + 1.0, 10.0])
    keys = {"a": vector, "b": 100 * vector}
    nested = distributed.all_reduce([Pair(0.1, None), dict(sorted(keys.items(), reverse=rank == 1)), (np.int8(100),)])
    assert (type(nested[0]), nested[0].first.item(), nested[0].second) == (Pair, 0.2, None)
    assert {key: x.tolist() for key, x in nested[1].items()} == {"a": [3, 20], "b": [300, 2000]}
    assert (type(nested[2]), nested[2][0].item()) == (tuple, 200)
    assert distributed.all_reduce(vector).tolist() == [3, 20]
    assert vector.tolist() == [rank + 1, 10]
    assert distributed.all_gather(rank).tolist() == [0, 1]
    assert distributed.all_reduce({}) == {}

    for op in ("max", "min"):
        assert_is(distributed.all_reduce(np.array([np.nan, 1])[:: 1 - 2 * rank], op), np.full(2, np.nan))
    for dtype, large in (("f2", 60000), ("f4", 3e38)):
        assert_is(distributed.all_reduce(np.array([large], dtype), "mean"), np.array([large], dtype))

    alone = [torch.distributed.new_group([other]) for other in range(2)]
    assert distributed.broadcast(vector, 0, group=alone[rank]).tolist() == vector.tolist()
    with pytest.raises(ValueError, match=f"all_gather: process {rank} is not a member"):
        distributed.all_gather(vector, group=alone[1 - rank])


def test_nesting_numbers_extremes_and_groups(tmp_path):
    assert exit_codes(edges, tmp_path) == [0, 0]


def from_another_device(distributed, rank):
    total = distributed.all_reduce(of.asarray([1.0 + rank], device=GPU))
    assert (total.device, total.tolist()) == (GPU, [3])


@pytest.mark.opencl
def test_tensors_of_another_device_come_back_to_it(tmp_path):
    assert exit_codes(from_another_device, tmp_path) == [0, 0]


def bad_calls(distributed, rank):
    x = of.ones((2, 3))
    disagreements = {
        r"process 0 has value\['w'\]: float32 \(2, 3\) .* process 1 has .* \(3, 2\)": {"w": x.T if rank else x},
        "float32 .* int32": of.astype(x, of.int32) if rank else x,
        r"value\['a'\].* value\['b'\]": {"ab"[rank]: x},
        r"process 1 has value\[1\]": [x] * (1 + rank),
    }
    for message, value in disagreements.items():
        with pytest.raises(ValueError, match=f"all_reduce: .*{message}"):
            distributed.all_reduce(value)
    with pytest.raises(ValueError, match="all_reduce by sum where process 1 has all_gather"):
        (distributed.all_gather if rank else distributed.all_reduce)(x)
    with pytest.raises(ValueError, match="from 0 where process 1 has broadcast from 1"):
        distributed.broadcast(x, rank)
    with pytest.raises(ValueError, match="a bucket of"):
        distributed.all_reduce([x, x], bucket_bytes=1 + 99 * rank)

    with pytest.raises(ValueError, match=r"reduce_scatter: axis 0 of value\[1\] .*2 parts.*\(3, 2\)"):
        distributed.reduce_scatter([x, x.T])
    with pytest.raises(ValueError, match="all_reduce: op .*'prod'"):
        distributed.all_reduce(x, "prod")
    with pytest.raises(ValueError, match=r"broadcast: src .*\[0, 2\).*2"):
        distributed.broadcast(x, 2)
    with pytest.raises(ValueError, match="all_gather: bucket_bytes .*0"):
        distributed.all_gather(x, bucket_bytes=0)
    with pytest.raises(TypeError, match=r"all_gather: value\['name'\] .*str"):
        distributed.all_gather({"name": "text"})
    for transform in (of.grad, of.compile):
        with pytest.raises(RuntimeError, match="all_reduce: .*cannot be traced or differentiated"):
            transform(lambda a: of.sum(distributed.all_reduce(a)))(x)
    for transform in (of.compile, of.vmap):
        with pytest.raises(RuntimeError, match="all_reduce: a collective cannot be traced"):
            transform(lambda a: a + distributed.all_reduce(x))(x)

    # None of that has put the processes out of step.
    slopes = of.grad(lambda a: of.sum(a * distributed.all_reduce(of.stop_gradient(a))))(x)
    assert slopes.tolist() == [[2, 2, 2]] * 2
    distributed.shutdown()
    with pytest.raises(RuntimeError, match=r"all_reduce: .*init\(\)"):
        distributed.all_reduce(x)
    with pytest.raises(ValueError, match="init: timeout .*0"):
        distributed.init(timeout=0)


def test_bad_calls_raise_in_every_process(tmp_path):
    assert exit_codes(bad_calls, tmp_path) == [0, 0]


def gradients_in_buckets(distributed, rank):
    import torch.distributed

    sent, all_reduce = [], torch.distributed.all_reduce

    def counting(tensor, **options):
        sent.append(tensor.numel())
        return all_reduce(tensor, **options)

    def loss(weights, scale):
        return scale * sum(of.sum(w * w) for w in weights), rank

    torch.distributed.all_reduce = counting
    weights = [of.full(size, 3.0) for size in (4, 4, 4, 20, 4)]
    step = distributed.value_and_grad(loss, (0, 1), has_aux=True, bucket_bytes=32)
    (value, aux), (by_weights, by_scale) = step(weights, 1.0 + rank)
    assert (value.item(), aux, by_scale.item()) == (1.5 * 9 * 36, rank, 9 * 36)
    assert [slopes.tolist() for slopes in by_weights] == [[9] * w.size for w in weights]
    assert sent == [8, 4, 20, 6]


def test_gradients_are_averaged_and_go_in_buckets(tmp_path):
    assert exit_codes(gradients_in_buckets, tmp_path) == [0, 0]


def training_until_killed(distributed, rank):
    def loss(w, step):
        if (rank, step) == (1, 2):
            os.kill(os.getpid(), signal.SIGKILL)
        return of.sum(w * w)

    train = distributed.value_and_grad(loss)
    for step in range(2):
        train(of.ones(3), step)
    with pytest.raises(distributed.CommunicationError, match="value_and_grad: process 0 of 2 lost contact"):
        train(of.ones(3), 2)


def test_a_killed_process_makes_the_other_fail(tmp_path):
    # The survivor is given no longer than its timeout.
    assert exit_codes(training_until_killed, tmp_path) == [0, -signal.SIGKILL]


def waiting_in_vain(distributed, rank):
    import torch.distributed

    distributed.all_reduce(1)  # both have started
    impatient = torch.distributed.new_group(timeout=datetime.timedelta(seconds=5))
    if rank == 0:
        start = time.monotonic()
        with pytest.raises(distributed.CommunicationError, match="all_gather: .*timeout.*Timed out"):
            distributed.all_gather(of.ones(3), group=impatient)
        assert time.monotonic() - start >= 5
    distributed.all_reduce(1)  # keeps the silent one alive


def test_a_silent_process_makes_the_other_fail_at_its_timeout(tmp_path):
    assert exit_codes(waiting_in_vain, tmp_path) == [0, 0]


def test_torchrun_trains_to_the_weights_of_one_process(tmp_path):
    (example,) = snippets("docs/distributed.md", "python")
    saving = "import numpy\nnumpy.savez(f'{distributed.rank()}.npz', **params)\n"
    (tmp_path / "train.py").write_text(example + saving)
    (commands,) = snippets("docs/distributed.md", "sh")
    options = commands.splitlines()[0].removeprefix("torchrun").split()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
    run(*torchrun, *options, cwd=tmp_path, timeout=2 * PATIENCE, GLOO_SOCKET_IFNAME="lo")

    alone = {}
    single = "distributed = types.SimpleNamespace(init=str, rank=int, world_size=lambda: 1, broadcast=lambda x: x, "
    single = f"import types\n{single}value_and_grad=lambda fn, compile: of.value_and_grad(fn))"
    exec(example.replace("from onefold import distributed", single), alone)
    assert alone["loss"].item() < 0.2
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in range(2))
    for name, expected in alone["params"].items():
        np.testing.assert_array_equal(first[name], second[name])
        np.testing.assert_allclose(first[name], expected, rtol=1e-4, atol=1e-5)
