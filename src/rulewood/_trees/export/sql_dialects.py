"""How each database spells names, literals and the few operations that differ."""

import datetime
import math
import sys

from rulewood._runtime.errors import InputError

_MOST_COMPARED_IN_PAIRS = 8


class Ansi:
    """Standard SQL, which has no NaN and leaves the comparison of text to the column's collation."""

    quote = '"'
    infinity = "9e999"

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

    def exact_text(self, column: str) -> str:
        """The column in a form in which case, accents and trailing spaces count."""
        return column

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
    # In double quotes, a name that is no column's is silently read as text.
    quote = "`"

    def number(self, value: float) -> str:
        return Ansi.number(self, value)

    def exact_text(self, column: str) -> str:
        return f"{column} COLLATE BINARY"

    def instant(self, column: str) -> str:
        return f"julianday({column})"

    def time(self, text: str, zoned: bool) -> str:
        return self.instant(self.text(text))

    def seconds(self, column: str, zoned: bool) -> str:
        return f"(ROUND((julianday({column}) - 2440587.5) * 86400000) / 1e3)"

    def held_between(self, value: str, low: str, high: str) -> str:
        return f"MIN(MAX({value}, {low}), {high})"

    def greatest(self, values: list[str]) -> str:
        return f"MAX({', '.join(values)})"


class DuckDB(Engine):
    infinity = "CAST('Infinity' AS DOUBLE)"

    def exact_text(self, column: str) -> str:
        return f'CAST({column} AS VARCHAR) COLLATE "binary"'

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

    def exact_text(self, column: str) -> str:
        return f'CAST({column} AS TEXT) COLLATE "C"'

    def is_nan(self, column: str) -> str | None:
        return f"({self.as_double(column)} = 'NaN')"

    def seconds(self, column: str, zoned: bool) -> str:
        return f"EXTRACT(EPOCH FROM {column})"


class MySQL(Engine):
    quote = "`"
    infinity = repr(sys.float_info.max)

    def text(self, value: str) -> str:
        # Hexadecimal reads the same with and without NO_BACKSLASH_ESCAPES.
        plain = value.isprintable() and "\\" not in value
        return "_utf8mb4" + (super().text(value) if plain else f" X'{value.encode().hex()}'")

    def exact_text(self, column: str) -> str:
        return f"CAST(CONVERT({column} USING utf8mb4) AS BINARY)"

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

    def exact_text(self, column: str) -> str:
        return f"CAST({column} AS STRING)"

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


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise InputError(f"{text!r} holds a NUL character, which SQL cannot spell. Remove it and fit again.")
    return text
