"""Checks and times the rows of the sweep. Only the process that runs this imports PyTorch."""

import contextlib
import functools
import math
import sys
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..cases import Array
from ..measure import HOPELESS, OURS, Row
from ..results import Result
from ..rows import Workload
from . import libraries
from .case import Case
from .cases import UNTIMED, cases_of
from .checking import agree
from .libraries import LIBRARIES
from .operands import SIZES
from .selection import DIFFERS, NO_CALL, NO_PEER, Selection

TURN_SECONDS = 4e-4
ROW_SECONDS = 0.02
"""After two turns, a library takes no more once they add up to this."""
SLOW_CALL_SECONDS = 0.1
"""After a turn so long, it takes no second one."""
HEAP_BYTES = 2**30
REFUSALS = (TypeError, RuntimeError, ValueError, IndexError, OverflowError)
CLOCK = time.process_time  # leaves out the time that other processes take


class FirstCall(NamedTuple):
    run: Callable[[], Any]
    seconds: float
    results: list[Array]


def _first_call(library: str, call: functools.partial[Any], case: Case) -> FirstCall:
    start = CLOCK()
    result = call()
    seconds = CLOCK() - start
    result = call.args[0] if case.writes else result
    results = [LIBRARIES[library].array(part) for part in (result if isinstance(result, tuple | list) else [result])]
    return FirstCall(call, seconds, case.compared(results) if case.compared else results)


def first_calls(case: Case, dtype: str, peers: list[str]) -> dict[str, FirstCall]:
    """Of the libraries that take this dtype, or of none if Onefold does not."""
    calls: dict[str, FirstCall] = {}
    for name in (OURS, *peers):
        try:
            if call := libraries.bind(LIBRARIES[name], case, dtype):
                call = libraries.in_our_precision(call, calls[OURS].results[0]) if calls else call
                calls[name] = _first_call(name, call, case)
        except TypeError:
            if name == OURS:
                break
        except REFUSALS as error:
            if name == OURS:
                raise RuntimeError(f"{case.name} in {dtype}: {error}") from error
    return calls


def _has_had_enough(name: str, best: dict[str, float], turns: list[float]) -> bool:
    fastest_peer = min((seconds for other, seconds in best.items() if other != OURS), default=math.inf)
    is_hopeless = name != OURS and best[name] > max(HOPELESS * fastest_peer, ROW_SECONDS)
    return is_hopeless or (sum(turns) > ROW_SECONDS and (len(turns) > 1 or turns[0] > SLOW_CALL_SECONDS))


def best_times(calls: dict[str, FirstCall], rounds: int, is_warm: bool) -> dict[str, float]:
    """The libraries take turns, and each one's best counts.

    Our first call compiles, so it is never a turn. A peer's is one if `is_warm` says that it had nothing to set up.
    """
    best = {name: call.seconds for name, call in calls.items()} | {OURS: math.inf}
    turns = {name: [call.seconds] if is_warm and name != OURS else [] for name, call in calls.items()}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            if _has_had_enough(name, best, turns[name]):
                continue
            if best[name] < 4 * TURN_SECONDS:
                call.run()  # brings its result's memory back into the cache
            count = max(math.ceil(TURN_SECONDS / max(best[name], 1e-7)), 1)
            seconds = timeit.timeit(call.run, number=count, timer=CLOCK)
            best[name] = min(best[name], seconds / count)
            turns[name].append(seconds)
    return best


def _references(case: Case, dtype: str, calls: dict[str, FirstCall]) -> Iterator[list[Array]]:
    """The peers' results. Since those may round or overflow at each step, then the same from wider operands."""
    peers = [name for name in calls if name != OURS]
    yield from (calls[name].results for name in peers)
    for name in peers:
        with contextlib.suppress(*REFUSALS):
            if call := libraries.bind(LIBRARIES[name], case, dtype, widened=True):
                yield _first_call(name, call, case).results


def _note(result: Result, reason: str, label: str) -> None:
    result.notes.setdefault(reason, []).append(label)


def measure_row(case: Case, size: str, dtype: str, selection: Selection, result: Result) -> None:
    calls = first_calls(case, dtype, selection.peers)
    if not calls:
        return
    row = Row(Workload(case.name, size, dtype), 1)
    label = f"{case.name}, {dtype}, {size}"
    peers = [name for name in calls if name != OURS]
    if selection.peers and not peers:
        _note(result, NO_PEER, label)
        return
    if peers and not any(
        agree(calls[OURS].results, theirs, dtype, case.tolerance) for theirs in _references(case, dtype, calls)
    ):
        _note(result, DIFFERS, label)
    for call in calls.values():
        call.results.clear()
    best = best_times(calls, selection.rounds, is_warm=size != selection.sizes[0])
    row.turns = {name: [seconds] for name, seconds in best.items()}
    result.rows.append(row)


def measure(selection: Selection, result: Result) -> Result:
    result.versions = libraries.start()
    warnings.simplefilter("ignore")  # of overflow in half types, and of PyTorch's plans
    if "large" in selection.sizes:
        np.ones(HEAP_BYTES, np.uint8)  # the heap grows once, in advance
    for name, reason in UNTIMED.items():
        if selection.admits(name):
            _note(result, reason, name)
    for size in selection.sizes:
        chosen = {name: cases for name, cases in cases_of(SIZES[size]).items() if selection.admits(name)}
        for name in (name for name, cases in chosen.items() if not cases):
            _note(result, NO_CALL, f"{name}, {size}")
        for dtype in selection.dtypes:
            start, before = time.perf_counter(), len(result.rows)
            for case in (case for cases in chosen.values() for case in cases):
                if case.dtypes is None or dtype in case.dtypes:
                    measure_row(case, size, dtype, selection, result)
            seconds = time.perf_counter() - start
            print(f"{size} {dtype}: {len(result.rows) - before} rows in {seconds:.0f} s", file=sys.stderr)
    return result
