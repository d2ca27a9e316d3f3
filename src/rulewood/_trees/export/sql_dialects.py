"""How each database spells names, literals and the few operations that differ."""

import datetime
import math
import sys
from typing import Literal

from rulewood._runtime.errors import InputError
from rulewood._runtime.validation import check_choice

Dialect = Literal["sqlite", "duckdb", "postgresql", "mysql", "spark", "ansi"]

_MOST_COMPARED_IN_PAIRS = 8


class Ansi:
    """Standard SQL, which has no NaN and leaves the comparison of text to the column's collation."""

    quote = '"'
    infinity = "9e999"
    has_booleans = True
    fraction_digits: tuple[int, ...] = (0,)  # that a fraction of a second may be padded to

    def name(self, name: str) -> str:
        return self.quote + _without_nul(name).replace(self.quote, self.quote * 2) + self.quote

    def text(self, value: str) -> str:
        return "'" + _without_nul(value).replace("'", "''") + "'"

    def number(self, value: float) -> str:
        """A number to compare with or to return."""
        return self.double(value) if math.isinf(value) else repr(value)

    def double(self, value: float) -> str:
        """With an exponent, so that it is not taken for a decimal."""
        if math.isinf(value):
            return self.infinity if value > 0 else f"-{self.infinity}"
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def as_double(self, result: str) -> str:
        return result

    def as_number(self, column: str) -> str:
        return column

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS VARCHAR(4000))"

    def exactly(self, text: str) -> str:
        """The text in a form in which case, accents and trailing spaces count."""
        return text

    def clock_texts(self, span: datetime.timedelta) -> list[str]:
        """What a time of day or a duration may become when the database casts it to text."""
        sign, span = "-" * (span.days < 0), abs(span)
        hours, rest = divmod(span.seconds, 3600)
        days, digits = f"{span.days} day{'s' * (span.days > 1)}", f"{span.microseconds:06}".rstrip("0")
        starts = [f"{sign}{24 * span.days + hours:02}"]
        texts = []
        if span.days and not sign:
            starts.append(f"{days} {hours:02}")
            texts += [days] * (not span.seconds and not digits)
        fractions = [f".{digits.ljust(width, '0')}".removesuffix(".") for width in self.fraction_digits]
        return texts + [
            f"{start}:{rest // 60:02}:{rest % 60:02}{end}" for start in starts for end in fractions
        ]

    def is_nan(self, column: str) -> str | None:
        """None where there is no NaN. Where there is, it compares above every number."""
        return None

    def instant(self, column: str) -> str:
        """A column of dates, ready to compare with `time`."""
        return column

    def time(self, text: str, zoned: bool) -> str:
        """An ISO date, or date and time. If `zoned`, it ends in an offset from UTC."""
        kind = "TIMESTAMP WITH TIME ZONE" if zoned else "TIMESTAMP" if " " in text else "DATE"
        return f"{kind} {self.text(text)}"

    def times_equal_to(self, label: str) -> list[str]:
        # A database with no type for dates keeps them as text, and midnight is written both ways.
        return [self.text(label), *([] if " " in label else [self.text(f"{label} 00:00:00")])]

    def seconds(self, column: str, zoned: bool) -> str:
        """The seconds since 1970."""
        start = self.time("1970-01-01 00:00:00" + "+00:00" * zoned, zoned)
        span = f"({column if zoned else f'CAST({column} AS TIMESTAMP)'} - {start})"
        units = {"DAY": 86_400, "HOUR": 3_600, "MINUTE": 60, "SECOND": 1}
        return (
            "(" + " + ".join(f"EXTRACT({unit} FROM {span}) * {size}e0" for unit, size in units.items()) + ")"
        )

    def held_between(self, value: str, low: str, high: str) -> str:
        return f"CASE WHEN {value} < {low} THEN {low} WHEN {value} > {high} THEN {high} ELSE {value} END"

    def greatest(self, values: list[str]) -> str:
        return f"GREATEST({', '.join(values)})"

    def compares_in_pairs(self, n_values: int) -> bool:
        """GREATEST entered the standard only in 2023, but without it the text grows as the square."""
        return n_values <= _MOST_COMPARED_IN_PAIRS


class Engine(Ansi):
    """What the named databases share."""

    def number(self, value: float) -> str:
        return self.double(value)

    def times_equal_to(self, label: str) -> list[str]:
        return [self.time(label, zoned=label[-6:-5] in "+-" and " " in label)]

    def held_between(self, value: str, low: str, high: str) -> str:
        return f"LEAST(GREATEST({value}, {low}), {high})"

    def compares_in_pairs(self, n_values: int) -> bool:
        return n_values <= 2


class Sqlite(Engine):
    """A column may hold any type, and a CSV file is imported as text, with '' for a missing value."""

    # In double quotes, a name that is no column's is silently read as text.
    quote = "`"
    has_booleans = False
    fraction_digits = (0, 3, 6)

    def number(self, value: float) -> str:
        return Ansi.number(self, value)

    def as_number(self, column: str) -> str:
        return f"CASE {column} WHEN CAST({column} AS NUMERIC) THEN CAST({column} AS NUMERIC) END"

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS TEXT)"

    def exactly(self, text: str) -> str:
        return f"{text} COLLATE BINARY"

    def instant(self, column: str) -> str:
        return self.seconds(column, zoned=False)

    def time(self, text: str, zoned: bool) -> str:
        moment = datetime.datetime.fromisoformat(text)
        whole = moment.replace(microsecond=0, tzinfo=moment.tzinfo or datetime.UTC).timestamp()
        return f"{whole + moment.microsecond / 1e6!r} /* {moment} */"

    def seconds(self, column: str, zoned: bool) -> str:
        # julianday keeps only milliseconds, so the fraction comes from the text.
        fraction = f"CAST(substr({column}, 20) AS REAL)"
        return f"(ROUND((julianday({column}) - 2440587.5) * 86400 - {fraction}) + {fraction})"

    def held_between(self, value: str, low: str, high: str) -> str:
        return f"MIN(MAX({value}, {low}), {high})"

    def greatest(self, values: list[str]) -> str:
        # A function takes at most 127 arguments.
        while len(values) > 100:
            values = [*values[100:], self.greatest(values[:100])]
        return f"MAX({', '.join(values)})"


class DuckDB(Engine):
    infinity = "CAST('Infinity' AS DOUBLE)"

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS VARCHAR)"

    def exactly(self, text: str) -> str:
        return f'({text} COLLATE "binary")'

    def is_nan(self, column: str) -> str | None:
        return f"isnan({column})"

    def seconds(self, column: str, zoned: bool) -> str:
        return f"epoch({column})"


class PostgreSQL(Engine):
    infinity = "CAST('Infinity' AS DOUBLE PRECISION)"

    def text(self, value: str) -> str:
        # An E string reads the same whatever standard_conforming_strings is.
        return "E" + super().text(value.replace("\\", "\\\\")) if "\\" in value else super().text(value)

    def number(self, value: float) -> str:
        return Ansi.number(self, value)

    def as_double(self, result: str) -> str:
        return f"CAST({result} AS DOUBLE PRECISION)"

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS TEXT)"

    def exactly(self, text: str) -> str:
        return f'{text} COLLATE "C"'

    def is_nan(self, column: str) -> str | None:
        return f"({self.as_double(column)} = 'NaN')"

    def seconds(self, column: str, zoned: bool) -> str:
        return f"EXTRACT(EPOCH FROM {column})"


class MySQL(Engine):
    quote = "`"
    infinity = repr(sys.float_info.max)
    has_booleans = False
    fraction_digits = tuple(range(7))

    def text(self, value: str) -> str:
        # Hexadecimal reads the same with and without NO_BACKSLASH_ESCAPES.
        plain = value.isprintable() and "\\" not in value
        return "_utf8mb4" + (super().text(value) if plain else f" X'{value.encode().hex()}'")

    def as_text(self, column: str) -> str:
        return f"CONVERT({column} USING utf8mb4)"

    def exactly(self, text: str) -> str:
        return f"CAST({text} AS BINARY)"

    def time(self, text: str, zoned: bool) -> str:
        if zoned:
            text = str(datetime.datetime.fromisoformat(text).astimezone(datetime.UTC).replace(tzinfo=None))
        return f"{'TIMESTAMP' if ' ' in text else 'DATE'} {Ansi().text(text)}"

    def seconds(self, column: str, zoned: bool) -> str:
        return f"(TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', {column}) / 1e6)"


class Spark(Engine):
    quote = "`"
    infinity = DuckDB.infinity

    def name(self, name: str) -> str:
        if "${" in name:
            raise InputError(
                f"Spark would read the column name {name!r} as a variable. Rename it and fit again."
            )
        return super().name(name)

    def text(self, value: str) -> str:
        # Spark puts the value of a variable in place of ${name}, even between quotes.
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "\\u0024{") + "'"

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS STRING)"

    def clock_texts(self, span: datetime.timedelta) -> list[str]:
        sign, days = "-" * (span.days < 0), abs(span).days
        rest = super().clock_texts(abs(span) - datetime.timedelta(days))[0]
        return [*super().clock_texts(span), f"INTERVAL '{sign}{days} {rest}' DAY TO SECOND"]

    def is_nan(self, column: str) -> str | None:
        return f"isnan({column})"

    def time(self, text: str, zoned: bool) -> str:
        return f"TIMESTAMP {self.text(text)}" if zoned else super().time(text, zoned)

    def seconds(self, column: str, zoned: bool) -> str:
        if not zoned:
            column = f"CAST(CONCAT(CAST(CAST({column} AS TIMESTAMP_NTZ) AS STRING), 'Z') AS TIMESTAMP)"
        return f"(unix_micros({column}) / 1e6)"


DIALECTS = {
    "ansi": Ansi(),
    "sqlite": Sqlite(),
    "duckdb": DuckDB(),
    "postgresql": PostgreSQL(),
    "mysql": MySQL(),
    "spark": Spark(),
}


def dialect_named(name: object) -> Ansi:
    return DIALECTS[str(check_choice("dialect", name, tuple(DIALECTS)))]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise InputError(f"{text!r} holds a NUL character, which SQL cannot spell. Remove it and fit again.")
    return text
