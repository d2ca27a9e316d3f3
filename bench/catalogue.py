"""Every workload."""

from importlib import import_module
from pkgutil import iter_modules

from bench import workloads
from bench.data import Data
from bench.workload import Workload

MODULES = [f"{workloads.__name__}.{module.name}" for module in iter_modules(workloads.__path__)]


def all_workloads(data: Data) -> list[Workload]:
    return [workload for module in MODULES for workload in import_module(module).workloads(data)]
