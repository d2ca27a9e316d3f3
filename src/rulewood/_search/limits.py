"""What ends a search early, and what the caller is then told."""

from collections.abc import Iterator
from contextlib import contextmanager

from rulewood._kernels.mining.nodes import Budget, Exceeded
from rulewood._runtime.errors import LimitError, option
from rulewood._runtime.free_memory import free_bytes
from rulewood._runtime.job import Job

MAX_RESULTS = 50_000_000
# Counts within one index are 32 bits wide, as are the rows of a table of itemsets.
MAX_TRANSACTIONS = 2**31 - 2**20
MAX_TABLE_ROWS = 2**31 - 1
# What an itemset needs besides its codes: its offset and count, and then its place in a hash table.
BYTES_PER_SET = 16
BYTES_PER_HASHED_SET = 50

# The rest is left for what the budget does not count, and for using the result.
_SHARE_OF_FREE_MEMORY = 0.7


class IntermediateExceeded(Exceeded):
    """The itemsets needed to work out the result are too many, whatever its own size."""


def new_budget(max_results: int, job: Job) -> Budget:
    return Budget(max_results, lambda: int(free_bytes(job.threads) * _SHARE_OF_FREE_MEMORY), job.stop)


def check_memory(n_bytes: int, job: Job) -> None:
    """Raises `Exceeded` unless this much more memory is free."""
    new_budget(0, job).spend(n_bytes)


def working_limit(max_results: int) -> int:
    """How many itemsets a call may hold in order to work out at most `max_results` rows."""
    return min(max(max_results, MAX_RESULTS), MAX_TABLE_ROWS)


@contextmanager
def intermediate() -> Iterator[None]:
    try:
        yield
    except Exceeded as error:
        raise IntermediateExceeded(*error.args) from None


@contextmanager
def explaining_limits(rows: str, max_results: int, advice: str) -> Iterator[None]:
    """Turns a search's early end into a LimitError that ends with `advice`."""
    try:
        yield
    except Exceeded as error:
        if error.args[0] == "memory":
            cause = f"the search for these {rows} would not fit in the memory that is free"
        elif error.args[0] == "depth":
            cause = f"the search for these {rows} goes more than 1,000 items deep"
        elif isinstance(error, IntermediateExceeded):
            limit = working_limit(max_results)
            cause = f"finding these {rows} takes more than {limit:,} itemsets (see {option('max_results')})"
        else:
            cause = f"there are more than {option('max_results')}={max_results:,} {rows}"
        raise LimitError(f"{cause}. {advice}") from None
