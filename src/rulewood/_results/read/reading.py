"""Rules and itemsets from every form in which a caller may give them."""

from typing import Any

from rulewood._io import ReadOptions
from rulewood._results.base import PatternTable
from rulewood._results.itemsets import Itemsets
from rulewood._results.patterns import Patterns
from rulewood._results.read.parsing import Parsed, parse
from rulewood._results.read.validate_counts import itemsets_with_counts, rules_with_counts
from rulewood._results.rules import Rules
from rulewood._runtime.job import Job
from rulewood._transactions.countable import Countable

_DEFAULTS = ReadOptions()


def read_rules(
    source: Any,
    *,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Rules:
    """Read back rules that were written to a file or turned into a frame.

    No transactions are needed: the measures are computed anew from the columns `count`,
    `antecedent_count`, `consequent_count` and `n`, and other columns ride along. Rules without
    those counts, such as another tool's, go to `assess` as they are.

    Parameters
    ----------
    source : path, list of paths or frame
        What `write`, `to_arrow`, `to_pandas` or `to_polars` made.
    sep : str, optional
        The separator of a text file. By default it is found from the file.
    encoding : str
        The encoding of a text file.
    sheet : int or str
        The name of a workbook's sheet, or its position from 0.
    header : bool, optional
        Whether the first row names the columns. By default the header is found.
    skip_rows : int
        Lines to pass over before anything else.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Rules
        The table as it was written.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.assess(rw.from_baskets([["tea", "jam"], ["tea"]]), ["tea => jam"]).write("rules.parquet")
    >>> rw.read_rules("rules.parquet")["confidence"].tolist()
    [0.5]
    """
    with Job("reading", n_jobs, progress) as job:
        if isinstance(source, Rules):
            return source
        options = ReadOptions(sep, encoding, sheet, header=header, skip_rows=skip_rows)
        given = parse(source, Rules, options, job)
    return rules_with_counts(given.patterns(None), given.measured)


def read_itemsets(
    source: Any,
    *,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Itemsets:
    """Read back itemsets that were written to a file or turned into a frame.

    As `read_rules`, from the columns `count` and `n`. A file also has `item_counts`, and so gives every
    measure; a frame gives those among its columns.

    Parameters
    ----------
    source : path, list of paths or frame
        What `write`, `to_arrow`, `to_pandas` or `to_polars` made.
    sep : str, optional
        The separator of a text file. By default it is found from the file.
    encoding : str
        The encoding of a text file.
    sheet : int or str
        The name of a workbook's sheet, or its position from 0.
    header : bool, optional
        Whether the first row names the columns. By default the header is found.
    skip_rows : int
        Lines to pass over before anything else.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Itemsets
        The table as it was written.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.mine_itemsets(rw.from_baskets([["tea", "jam"], ["tea"]]), min_count=2).write("itemsets.csv")
    >>> rw.read_itemsets("itemsets.csv")["items"].tolist()
    [['tea']]
    """
    with Job("reading", n_jobs, progress) as job:
        if isinstance(source, Itemsets):
            return source
        options = ReadOptions(sep, encoding, sheet, header=header, skip_rows=skip_rows)
        given = parse(source, Itemsets, options, job)
    return itemsets_with_counts(given.patterns(None), given.measured, given.sides[0])


def given_rules(
    source: Any, options: ReadOptions = _DEFAULTS, *, db: Countable | None = None, job: Job | None = None
) -> Patterns:
    """The rules of a table, a path, a frame, pairs or strings, without any counts that came with them.

    The items of `db`, on which they will be counted, settle what their text leaves open.
    """
    return _given(source, Rules, options, db, job)


def given_itemsets(
    source: Any, options: ReadOptions = _DEFAULTS, *, db: Countable | None = None, job: Job | None = None
) -> Patterns:
    """As `given_rules`, for itemsets."""
    return _given(source, Itemsets, options, db, job)


def _given(
    source: Any, kind: type[PatternTable], options: ReadOptions, db: Countable | None, job: Job | None
) -> Patterns:
    if isinstance(source, Patterns):
        return source
    if isinstance(source, kind):
        return source._patterns
    return (source if isinstance(source, Parsed) else parse(source, kind, options, job)).patterns(db)
