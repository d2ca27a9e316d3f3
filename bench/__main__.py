"""Runs every workload beside its peers, checks that answers agree, and writes a table and a chart."""

import argparse
import pickle
import re
import sys
import tempfile
from pathlib import Path

from bench import report
from bench.catalogue import all_workloads
from bench.data import find_data
from bench.measuring import measure
from bench.workload import OURS


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of FIMI .dat files (default: seeded generated data)"
    )
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="run only the workloads whose name matches"
    )
    parser.add_argument("--peers", default="", metavar="REGEX", help="run only the peers whose name matches")
    parser.add_argument("--scale", type=float, default=1, help="shrink the inputs, to check answers quickly")
    parser.add_argument(
        "--out", type=Path, default=Path("bench/results"), help="where the table and chart go"
    )
    return parser.parse_args()


def main() -> int:
    options = _arguments()
    outcomes = []
    print(report.HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        input_file = Path(scratch, "input.pickle")
        for workload in all_workloads(find_data(options.data, Path(scratch), options.scale)):
            if re.search(options.only, workload.name):
                input_file.write_bytes(pickle.dumps(workload.make()))
                measured = {
                    name: measure(contender, input_file, workload.patience)
                    for name, contender in workload.contenders.items()
                    if name == OURS or re.search(options.peers, name)
                }
                outcomes.append(report.Outcome(workload, measured))
                print(report.row(outcomes[-1]), flush=True)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "results.md").write_text(report.table(outcomes), encoding="utf-8")
    report.chart(outcomes, options.out / "results.png")
    print(f"Wrote results.md and results.png in {options.out}", file=sys.stderr)
    return int(any(outcome.disagreeing for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
