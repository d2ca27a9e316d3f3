"""The rules and itemsets that SPMF, Weka, efficient-apriori, Spark and R write as text."""

import csv
import io
import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.notation import Place, concatenated, excerpt
from rulewood._runtime.errors import InputError


class Spelled(NamedTuple):
    """A column of text for each side, in which the tool put `joiner` between items and quoted none."""

    sides: list[pa.Array]
    joiner: str
    place: Place


class _Format(NamedTuple):
    tool: str
    line: re.Pattern[str]  # a group for each side
    joiner: str
    marked: str  # a line that has this is a pattern; the others are the tool's headings


def _format(tool: str, line: str, joiner: str, marked: str = r"\S") -> _Format:
    return _Format(tool, re.compile(line), joiner, marked)


_SPMF_END = r" ?#SUP: ?\d+\b.*"
_WEKA_END = r" +<?conf:\(.*"
_FORMATS = {
    2: (
        _format("SPMF", rf"(.*?) ?==> ([^#]*[^# ]){_SPMF_END}", " "),
        _format("Weka", rf"\d+\. \[(.*?)\]: \d+ ==> \[(.*)\]: \d+{_WEKA_END}", ",", " ==> "),
        _format("Weka", rf"\d+\. (.+?) \d+ ==> (.+) \d+{_WEKA_END}", " ", " ==> "),
        _format("efficient-apriori", r"\{(.*?)\} -> \{(.*)\} \(conf: .*\)", ","),
    ),
    1: (
        _format("SPMF", rf"(?!.*(?:==>| -1 ))([^#]*[^# ]){_SPMF_END}", " "),
        _format("Weka", r"([^=]+=.+) \d+", " ", r"^(?!.*==>|=|\w[\w ]*: )[^=]+=.* \d+$"),
    ),
}
_LONGEST_LINE = 2_000
_LINES_TO_JUDGE_BY = 200


def printed_patterns(lines: pa.Array, n_sides: int, place: Place) -> Spelled | None:
    """None where the lines are in none of these tools' forms."""
    first = [line for line in lines[:_LINES_TO_JUDGE_BY].to_pylist() if line and len(line) < _LONGEST_LINE]
    has_weka_headings = any(line.startswith(("Large Itemsets", "Size of set of large")) for line in first)
    for form in _FORMATS[n_sides]:
        if n_sides == 1 and form.tool == "Weka" and not has_weka_headings:
            continue
        if any(form.line.fullmatch(line.strip()) for line in first):
            return _spelled(form, lines.to_pylist(), place)
    return None


def _spelled(form: _Format, lines: list[str | None], place: Place) -> Spelled:
    rows, matches = [], []
    for row, line in enumerate((line or "").strip() for line in lines):
        if re.search(form.marked, line):
            if (match := form.line.fullmatch(line)) is None:
                raise InputError(
                    f"{place(row)}: {excerpt(line)} is not written as {form.tool} writes the other lines. "
                    "Correct or remove it."
                )
            rows.append(row)
            matches.append(match.groups())
    sides = [pa.array(side, pa.large_string()) for side in zip(*matches, strict=True)]
    return Spelled(sides, form.joiner, lambda at: place(rows[at]))


def bracketed_sides(lines: pa.Array) -> list[pa.Array] | None:
    """The two lists of each rule like `[a, b] => [c]`, if every rule is like that."""

    rule = r"^\s*\[(?P<left>.*?)\] ?(?:==?>|-?->) ?\[(?P<right>.*)\]\s*$"
    if not len(lines) or pc.extract_regex(lines[:1], rule).null_count:
        return None
    parts = pc.extract_regex(lines, rule)
    return None if parts.null_count else [concatenated("[", side, "]") for side in parts.flatten()]


def r_table(text: str) -> pa.Table | None:
    """What arules' `write` saved, if it holds a quote: R writes one as `\\"`, which is no CSV."""
    header = re.match(r'(?:"",)?"(?:rules|items)"(.)"support"', text)
    if header is None or '\\"' not in text:
        return None
    try:
        names, *rows = filter(None, csv.reader(io.StringIO(text.replace('\\"', '""')), delimiter=header[1]))
    except csv.Error:
        return None
    # The header has no cell for the row names.
    if any(len(row) - len(names) not in (0, 1) for row in rows):
        return None
    return pa.table({name: [row[at - len(names)] for row in rows] for at, name in enumerate(names) if name})
