from typing import Any

from rulewood._runtime.arrays import Array, Codes, Counts

def sets_to_count(
    bases: Any, tested: Any, consequents: Any, is_counted: Array, n_counted: Counts
) -> tuple[Counts, Codes]: ...
def margins(
    cells: Any, n_counted: Counts, keys: Counts, first_groups: Counts, group_stops: Counts, stop: Codes
) -> tuple[Counts, Codes, Counts]: ...
