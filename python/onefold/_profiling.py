"""Where the time goes, kernel by kernel."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from ._core import support

support.locate_calls_outside(os.path.dirname(__file__) + os.sep)


class Row(NamedTuple):
    """The sum of the kernels that have the same operators, source line and device."""

    operators: str
    file: str
    line: int
    device: str
    calls: int
    kernels: int
    seconds: float
    bytes: int
    flops: int


class Profile:
    """What profile() recorded. Print it for a table."""

    def __init__(self, recorder: support.Recorder) -> None:
        self._recorder = recorder

    def rows(self) -> list[Row]:
        """The longest first."""
        return [Row(*fields) for fields in self._recorder.rows()]

    def table(self, most_rows: int = 30) -> str:
        return self._recorder.table(most_rows).rstrip()

    def write_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes each kernel's run as JSON, which Perfetto and Chrome show as a timeline."""
        trace = self._recorder.chrome_trace()
        with open(path, "w", encoding="utf-8") as file:
            file.write(trace)

    def __repr__(self) -> str:
        return self.table()


def profile() -> contextlib.AbstractContextManager[Profile]:
    """Records every kernel that any thread runs on any device, inside a with block.

    Printing the result gives a table by operator and source line, with time, calls, GB/s and GFLOP/s. It also has
    rows() and write_chrome_trace(path).
    """
    return _recording()


@contextlib.contextmanager
def _recording() -> Iterator[Profile]:
    recorder = support.Recorder()
    try:
        yield Profile(recorder)
    finally:
        recorder.stop()
