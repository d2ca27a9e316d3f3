"""Builds the Cython kernels; everything else is declared in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/rulewood/_kernels")
SIMD = KERNELS / "simd"

# No -march flag: each file in simd/ marks its own functions, so that one build runs on any CPU.
# Fused multiply-adds stay off, because they would make scores differ from one CPU to the next.
FLAGS = ["/O2"] if sys.platform == "win32" else ["-O3", "-g0", "-ffp-contract=off"]


def extension(source: Path) -> Extension:
    simd_sources = sorted(SIMD.glob("*.c")) if source.stem == "dispatch" else []
    return Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [path.as_posix() for path in (source, *simd_sources)],
        include_dirs=[SIMD.as_posix()],
        depends=[path.as_posix() for path in SIMD.glob("*.h")],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        extra_compile_args=FLAGS,
    )


setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(KERNELS.rglob("*.pyx"))],
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    ),
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": os.cpu_count()}},
)
