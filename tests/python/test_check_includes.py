import sys
from pathlib import Path

import pytest
from commands import attempt

TOOL = Path(__file__).parents[2] / "tools" / "check_includes.py"


def check(root, file, header):
    headers = ["include/onefold/tensor.h", "src/core/storage.h", "src/runtime/plan.h", "python/src/tree.h"]
    for name in (*headers, "adaptors/diopi/abi.h", "adaptors/diopi/call.h", file):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / file).write_text(f"#pragma once\n#include {header}\n")
    return attempt(sys.executable, TOOL, root)


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("src/runtime/a.cpp", '"core/storage.h"'),
        ("src/runtime/a.cpp", '"plan.h"'),
        ("src/core/a.cpp", '"onefold/tensor.h"'),
        ("src/backends/cpu/a.cpp", "<xbyak/xbyak.h>"),
        ("python/src/a.cpp", '"tree.h"'),
        ("plugins/a/a.cpp", '"adaptors/diopi/abi.h"'),
        ("include/onefold/a.h", "<string_view>"),
    ],
)
def test_includes_that_point_down_pass(tmp_path, file, header):
    result = check(tmp_path, file, header)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("src/core/a.cpp", '"runtime/plan.h"'),
        ("src/core/a.cpp", '"../runtime/plan.h"'),
        ("src/core/a.cpp", "<runtime/plan.h>"),
        ("src/elsewhere/a.cpp", '"core/storage.h"'),
        ("python/src/a.cpp", '"core/storage.h"'),
        ("include/onefold/a.h", '"core/storage.h"'),
        ("plugins/a/a.cpp", '"adaptors/diopi/call.h"'),
        ("include/onefold/a.h", "<dnnl.hpp>"),
    ],
)
def test_any_other_include_fails_with_its_place(tmp_path, file, header):
    result = check(tmp_path, file, header)
    assert result.returncode == 1
    assert result.stdout.startswith(f"{file}:2: includes {header[1:-1]}")
