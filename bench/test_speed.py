"""The workloads under pytest-benchmark, in one process: `pytest bench -k "given and rules"`."""

from bench.workload import OURS


def test_workload(benchmark, workload, name):
    made = workload.make()
    run = workload.contenders[name](made)
    benchmark.group = workload.name
    answer = run.answer(benchmark.pedantic(run.call, rounds=3))
    if name != OURS and workload.agree is not None:
        ours = workload.contenders[OURS](made)
        assert workload.agree(ours.answer(ours.call()), answer)
