"""Puts the report together."""

from dataclasses import replace

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from rulewood._results.export.protocol import ResultTable
from rulewood._results.export.report.order import Order, gathered, opening_order
from rulewood._results.export.report.payload import payload
from rulewood._results.export.report.script import joined_script
from rulewood._results.export.report.sentences import leading_findings
from rulewood._results.export.report.subject import Subject
from rulewood._results.export.report.summary import figures, settings_caption, settings_in_words
from rulewood._version import __version__

MAX_ROWS = 1_000_000


def report_page(table: ResultTable, title: str | None = None) -> str:
    subject = Subject(table)
    order = opening_order(subject)
    held, held_order = _first_rows(subject, order) if len(table) > MAX_ROWS else (subject, order)
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = templates.get_template("page.html").render(
        title=title or _usual_title(subject),
        noun=subject.noun,
        figures=figures(subject),
        settings=settings_in_words(subject),
        settings_caption=settings_caption(subject),
        remark=subject.origin.remark,
        findings=leading_findings(subject, order),
        n_rows=len(table),
        n_held=len(held),
        order=order.words,
        data=payload(held, held_order) if len(table) else None,
        script=joined_script(),
        version=__version__,
    )
    # A title from the command line may hold a byte that was not valid text.
    return page.encode(errors="replace").decode()


def _first_rows(subject: Subject, order: Order) -> tuple[Subject, Order]:
    """The first `MAX_ROWS` of the opening order, less a last rule whose groups do not all fit."""
    if subject.groups:
        rows = gathered(subject, order.rows)
        patterns = subject.pattern_of_row[rows[: MAX_ROWS + 1]]
        rows = rows[: np.count_nonzero(patterns != patterns[-1]) or MAX_ROWS]
        rows = order.rows[np.isin(order.rows, rows)]
    else:
        rows = order.rows[:MAX_ROWS]
    kept = np.sort(rows)
    return Subject(subject.table[kept]), replace(order, rows=np.searchsorted(kept, rows))


def _usual_title(subject: Subject) -> str:
    if subject.is_comparison:
        return "How the rules changed"
    title = "Association rules" if subject.is_rules else "Items that occur together"
    return f"{title} by {' and '.join(subject.groups)}" if subject.groups else title
