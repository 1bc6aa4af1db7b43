"""Calls drawn from the records, for the tests on the CPU and on devices."""

import contextlib
import functools
import zlib

import numpy as np
import pytest
from checking import COMPLEXES
from records import RECORDS

import onefold as of

DEFINED = [name for name, record in RECORDS.items() if record.reference]
WITH_LAYOUTS = [name for name in DEFINED if any(x.shape for call in RECORDS[name].calls for x in call.operands)]
WITH_OUT = [name for name in DEFINED if RECORDS[name].has_out]


@contextlib.contextmanager
def noting(*facts):
    try:
        yield
    except Exception as error:
        error.add_note(" ".join(map(str, facts)))
        raise


@functools.cache
def samples(name, dtype):
    record, rng = RECORDS[name], np.random.default_rng(0)
    drawn = [(call, call.draw(rng, dtype)) for call in record.calls]
    return [(call, arrays, record.expected(call, arrays, dtype)) for call, arrays in drawn]


def sizeable(found, by_result=False):
    """The samples of several elements, or else the first."""
    size = lambda arrays, want: want.size if by_result else max(x.size for x in [*arrays, want])
    return [(call, arrays, want) for call, arrays, want in found if size(arrays, want) > 2] or found[:1]


def in_turn(choices, name, turn=0):
    """One of the choices. Operators start at different ones, so that together they cover all."""
    return choices[(zlib.crc32(name.encode()) + turn) % len(choices)]


def run(function, call, arrays, dtype):
    return call.apply(function, map(of.asarray, arrays), getattr(of, dtype))


def some_dtypes(record):
    """Layouts matter by the size of an element, so this picks a wide dtype, a narrow one and a complex one."""
    narrow = "bfloat16" if len(record.name) % 2 else "int8"
    real = [dtype for dtype in ("float32", narrow) if dtype in record.dtypes] or ["int32"]
    return [dtype for dtype in (*real, in_turn(COMPLEXES, record.name)) if dtype in record.dtypes]


def samples_for_out(name):
    """Those of the first of `some_dtypes`, and a few of a complex one, whose parts are written apart."""
    first, *others = some_dtypes(RECORDS[name])
    found = [(first, *sample) for sample in samples(name, first)]
    return found + [(dtype, *sample) for dtype in others if dtype in COMPLEXES for sample in samples(name, dtype)[::3]]


def assert_refused(name, error, words, work):
    with pytest.raises(error) as caught:
        work()
    message = str(caught.value)
    assert message.startswith(name.rpartition(".")[2] + ": ")
    assert [word for word in words if word not in message] == [], message
