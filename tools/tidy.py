#!/usr/bin/env python3
"""Runs clang-tidy on C++ files of a configured build. ccache remembers those that passed.

To ccache, this script is a compiler. A file is checked again if it, a header that it reads, its flags, .clang-tidy,
this script or the version of clang-tidy has changed.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"  # earlier versions spend most of their time in system headers


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


def take_option(words: list[str], name: str) -> str:
    """Removes the option and its value."""
    position = words.index(name)
    del words[position]
    return words.pop(position)


def act_as_compiler(flags: list[str]) -> int:
    source, result, dependencies = (take_option(flags, name) for name in ("-c", "-o", "-MF"))
    flags.remove("-MD")
    # clang-tidy drops -MD and -MF, but not this spelling of them.
    status = subprocess.call([CLANG_TIDY, "--quiet", source, "--", *flags, f"-Wp,-MD,{dependencies}"])
    Path(result).write_text("passed")
    return status


def passes(entry: dict[str, str], extra_flag: str, environment: dict[str, str]) -> bool:
    _, *flags = shlex.split(entry["command"])
    stamp = Path(entry["directory"], take_option(flags, "-o")).with_suffix(".tidy")
    stamp.parent.mkdir(parents=True, exist_ok=True)
    command = ["ccache", __file__, *flags, extra_flag, "-MD", "-MF", f"{stamp}.d", "-o", str(stamp)]
    result = subprocess.run(command, cwd=entry["directory"], env=environment, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout, result.stderr, sep="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json, in the root of the tree")
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    wanted = {file.resolve() for file in arguments.files}
    database = json.loads((build / "compile_commands.json").read_bytes())
    entries = [entry for entry in database if Path(entry["file"]).resolve() in wanted]
    if unknown := wanted - {Path(entry["file"]).resolve() for entry in entries}:
        parser.error(f"the build does not compile {', '.join(sorted(map(str, unknown)))}")
    environment = os.environ | {
        "CCACHE_BASEDIR": str(build.parent),
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_COMPILERTYPE": "other",
        "CCACHE_DEPEND": "1",  # hashes whole files, with the comments and macros that preprocessing would drop
        "CCACHE_EXTRAFILES": str(build.parent / ".clang-tidy"),
        "CCACHE_NAMESPACE": output_of(CLANG_TIDY, "--version").splitlines()[0],
    }
    openmp_header = f"-idirafter{output_of('g++', '-print-file-name=include')}"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(lambda entry: passes(entry, openmp_header, environment), entries))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(act_as_compiler(sys.argv[1:]) if "-MD" in sys.argv else main())
