"""Times PyTorch on a device. Each line is a case, a size, and the microseconds per call, eager and with Inductor."""

import argparse
import statistics
import sys
import time

import torch

from . import with_torch
from .cases import BASIC_INPUTS, Call

TURN_SECONDS = 0.02
TURNS = 7


def microseconds(call: Call, device: str) -> float:
    """As gpu.cpp does it: calls are queued back to back, with one wait at the end of each turn."""

    def turn(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call.run()
        torch.get_device_module(device).synchronize(device)
        return time.perf_counter() - start

    with call.mode():
        turn(1)
        calls = 1
        while turn(calls) < TURN_SECONDS:
            calls *= 2
        return 1e6 * statistics.median(turn(calls) for _ in range(TURNS)) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("sizes", nargs="+", metavar="ROWSxCOLUMNS")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        for case, make_inputs in BASIC_INPUTS.items():
            print(f"PyTorch {torch.__version__}: {case}, {size}", file=sys.stderr)
            inputs = make_inputs(*map(int, size.split("x")))
            with torch.device(arguments.device):
                calls = [with_torch.eager(case, inputs), with_torch.inductor(case, inputs)]
            print(case, size, *(microseconds(call, arguments.device) for call in calls), flush=True)


if __name__ == "__main__":
    main()
