"""The workloads under pytest-benchmark, in one process: `pytest bench -k "given and rules"`."""

import pickle

import pytest

from bench.measuring import measure
from bench.workload import OURS, PATIENCE


def test_workload(benchmark, workload, name, tmp_path):
    made = workload.make()
    if name != OURS and workload.patience < PATIENCE:
        # A call in this process could not be given up, so a peer that may never finish is tried in another.
        (tmp_path / "input").write_bytes(pickle.dumps(made))
        if failure := measure(name, workload.contenders[name], tmp_path / "input", workload.patience).failure:
            pytest.skip(failure)
    run = workload.contenders[name](made)
    benchmark.group = workload.name
    answer = run.answer(benchmark.pedantic(run.call, rounds=3))
    if name != OURS and workload.agree is not None:
        ours = workload.contenders[OURS](made)
        assert workload.agree(ours.answer(ours.call()), answer)
