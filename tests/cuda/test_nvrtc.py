"""The real NVRTC compiles every kernel that the operator suite launches."""

import ctypes
import functools
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from mocking import HERE, REAL_NVRTC, compilations, on_mock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA needs Linux")

KERNELS_PER_PROGRAM = 40
START_OF_KERNEL = re.compile(r"\ntypedef i\d\d Index;")


def compile_with_nvrtc(source, options):
    """The cubin. If the source is refused, an AssertionError holds the log."""
    nvrtc = ctypes.CDLL(str(REAL_NVRTC / "libnvrtc.so.13"))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"suite.cu", 0, None, None) == 0
    words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), words)
    getter = "nvrtcGetProgramLog" if status else "nvrtcGetCUBIN"
    nvrtc[getter + "Size"](program, ctypes.byref(size))
    output = ctypes.create_string_buffer(size.value)
    nvrtc[getter](program, output)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, output.value.decode()
    return output.raw


def compile_together(sources, options):
    """Most of the time for a small program goes to starting NVRTC, so the kernels share one, and its prelude."""
    prelude = sources[0][: START_OF_KERNEL.search(sources[0]).start()]
    kernels = (
        f"namespace n{i} {{{source.removeprefix(prelude).replace('onefold_kernel', f'kernel_{i}_')}#undef FIXED\n}}"
        for i, source in enumerate(sources)
    )
    cubin = compile_with_nvrtc("\n".join([prelude, *kernels]), options)
    return sum(f".text.kernel_{i}_".encode() in cubin for i in range(len(sources)))


@pytest.mark.parametrize(
    ("suite", "architectures"), [("short", ["sm_90"]), pytest.param("full", ["sm_80", "sm_90"], marks=pytest.mark.full)]
)
def test_every_kernel_of_the_operator_suite_compiles(suite, architectures, tmp_path):
    on_mock(tmp_path, HERE / "launch_suite.py", suite, MOCK_CUDA_COUNT="1", ONEFOLD_TEST_GPU="cuda")
    found = compilations(tmp_path)
    (*options, _), sources = found[0][0], list(dict.fromkeys(source for _, source in found))
    assert "--fmad=false" in options
    for feature in ("SHUFFLE(v", "BARRIER();", "CLAIM(p", "typedef i64 Index", "to_bfloat16(", "held"):
        assert any(feature in source[START_OF_KERNEL.search(source).start() :] for source in sources), feature
    batches = [sources[i : i + KERNELS_PER_PROGRAM] for i in range(0, len(sources), KERNELS_PER_PROGRAM)]
    for architecture in architectures:
        work = functools.partial(compile_together, options=[*options, f"--gpu-architecture={architecture}"])
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            assert sum(pool.map(work, batches)) == len(sources)


def test_a_faulty_kernel_is_refused():
    with pytest.raises(AssertionError, match="undefined"):
        compile_with_nvrtc("__global__ void kernel() { missing(); }", ["--gpu-architecture=sm_80"])


@pytest.mark.parametrize(("architecture", "image"), [("80", b"\x7fELF"), ("90", b"\x7fELF"), ("990", b".entry")])
def test_the_driver_gets_a_cubin_or_ptx_and_arguments_of_the_size_it_declares(architecture, image, tmp_path):
    script = "import onefold as of; x = of.ones((3, 40), device='cuda'); of.softmax(x * 2, 1); of.argsort(x)"
    on_mock(tmp_path, "-c", script, nvrtc=REAL_NVRTC, MOCK_CUDA_ARCHITECTURE=architecture)
    entries = [entry.read_bytes() for entry in (tmp_path / "cuda").iterdir()]
    assert len(entries) >= 3
    assert all(image in entry for entry in entries)


LARGE_LAUNCHES = """
import onefold as of
for dtype in (of.float32, of.bfloat16):
    x, wide = (of.ones(shape, dtype=dtype, device="cuda") for shape in [(1024, 2048), (512, 32768)])
    norm_gradients = of.grad(lambda x, weight: of.sum(of.layer_norm(x, weight) * x), (0, 1))
    for work, inputs in [(norm_gradients, (x, x[0])), (lambda x: x[:, :1024] + x[:, 1024:].T, (x,))]:
        of.compile(work)(*inputs)
        print(of.explain(work, *inputs))
    for axis in (0, 1):
        of.softmax(wide, axis)
        print(of.explain(lambda x: of.softmax(x, axis), wide))
"""


@pytest.mark.parametrize("architecture", [pytest.param("80", marks=pytest.mark.full), "90"])
def test_the_layouts_of_large_launches_compile(architecture, tmp_path):
    code = on_mock(tmp_path, "-c", LARGE_LAUNCHES, nvrtc=REAL_NVRTC, MOCK_CUDA_ARCHITECTURE=architecture)
    assert [part for part in ("PREFETCH((", "KERNEL(1024)", "const i32 warp =", " batch") if part not in code] == []
