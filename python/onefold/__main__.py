"""`python -m onefold demo`"""

import argparse
import sys
from importlib.util import find_spec


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m onefold")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("demo", help="run the five founding operator families and their gradients beside NumPy")
    parser.parse_args()
    if find_spec("numpy") is None:
        parser.error("the demo compares with NumPy: pip install numpy")
    from ._demo import run

    return 0 if run() else 1


if __name__ == "__main__":
    sys.exit(main())
