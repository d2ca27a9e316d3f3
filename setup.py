"""Builds the Cython kernels; everything else is declared in pyproject.toml."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/rulewood/_kernels")
SIMD = KERNELS / "simd"
# Cython writes its memoryview support into this one module, not into each kernel, which builds far sooner.
SUPPORT = "rulewood._kernels.cython_support"
# One build for the limited API serves Python 3.11 and later, but free-threaded Python has no such API.
LIMITED = not sysconfig.get_config_var("Py_GIL_DISABLED")

# No -march flag: each file in simd/ marks its own functions, so that one build runs on any CPU.
# Fused multiply-adds stay off, because they would make scores differ from one CPU to the next.
FLAGS = [] if sys.platform == "win32" else ["-ffp-contract=off", "-fno-math-errno"]
# Some Pythons build extensions at -O2, which does not vectorise. A level in CFLAGS is respected.
if FLAGS and "-O" not in os.environ.get("CFLAGS", ""):
    FLAGS += ["-O3", "-g0"]


def extension(name: str, sources: list[Path]) -> Extension:
    return Extension(
        name,
        [path.as_posix() for path in sources],
        include_dirs=[SIMD.as_posix()],
        depends=[path.as_posix() for path in SIMD.glob("*.h")],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if LIMITED else [],
        py_limited_api=LIMITED,
        extra_compile_args=FLAGS,
    )


def kernel(source: Path) -> Extension:
    name = ".".join(source.relative_to("src").with_suffix("").parts)
    return extension(name, [source, *(sorted(SIMD.glob("*.c")) if source.stem == "dispatch" else [])])


if __name__ == "__main__" and os.environ.get("RULEWOOD_SKIP_KERNELS"):
    setup()  # for ci/environment, which compiles them itself
elif __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            [
                extension(SUPPORT, [KERNELS / "cython_support.c"]),
                # The largest come first, so that no core waits for one of them at the end.
                *map(kernel, sorted(KERNELS.rglob("*.pyx"), key=lambda path: -path.stat().st_size)),
            ],
            build_dir="build/cython",
            include_path=["src"],
            shared_utility_qualified_name=SUPPORT,
            # Spawned workers would run the build backend again, so only Linux translates in parallel.
            nthreads=os.cpu_count() if sys.platform == "linux" else 0,
            compiler_directives={
                "language_level": 3,
                "boundscheck": False,
                "wraparound": False,
                "cdivision": True,
                "initializedcheck": False,
                "auto_pickle": False,
                "autotestdict": False,
            },
        ),
        options={
            "bdist_wheel": {"py_limited_api": LIMITED and "cp311"},
            "build_ext": {"parallel": os.cpu_count()},
        },
    )
