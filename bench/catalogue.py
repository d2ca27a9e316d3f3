"""Every workload."""

from bench import assessing, judging, loading, mining, trees
from bench.data import Data
from bench.workload import Workload


def all_workloads(data: Data) -> list[Workload]:
    return [
        workload
        for module in (assessing, loading, mining, trees, judging)
        for workload in module.workloads(data)
    ]
