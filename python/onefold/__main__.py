"""`python -m onefold demo` and `python -m onefold info`"""

import argparse
import sys
from importlib.util import find_spec

from ._info import describe


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m onefold")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("demo", help="run the five operator families and their gradients beside NumPy")
    commands.add_parser("info", help="print the version, the CPU path, the libraries and the devices")
    if parser.parse_args().command == "info":
        print(describe())
        return 0
    if find_spec("numpy") is None:
        parser.error("the demo compares with NumPy: pip install numpy")
    from ._demo import run

    return 0 if run() else 1


if __name__ == "__main__":
    sys.exit(main())
