import shutil
import tempfile
from pathlib import Path

from bench.catalogue import all_workloads
from bench.data import find_data


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="a folder of FIMI .dat files (default: seeded generated data)")
    parser.addoption("--scale", type=float, default=1, help="shrink the inputs, to check answers quickly")


def pytest_generate_tests(metafunc):
    config = metafunc.config
    scratch = Path(tempfile.mkdtemp())
    config.add_cleanup(lambda: shutil.rmtree(scratch))
    workloads = all_workloads(find_data(config.getoption("data"), scratch, config.getoption("scale")))
    cases = [(workload, name) for workload in workloads for name in workload.contenders]
    metafunc.parametrize(("workload", "name"), cases, ids=[f"{case.name}: {name}" for case, name in cases])
