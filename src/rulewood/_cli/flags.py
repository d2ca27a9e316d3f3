"""A command's flags and help, made from the signatures and docstrings of the calls that it offers."""

import argparse
import csv
import inspect
import io
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Union, get_args, get_origin

from rulewood._runtime.errors import InputError, near_matches, spelling

if TYPE_CHECKING:
    from rulewood._runtime.job import Job

Call = Callable[..., Any]
Parse = Callable[[list[str]], Any]
Result = TypeVar("Result")

FILE_OPTIONS = ("sep", "encoding", "sheet", "header", "skip_rows", "decimal", "date_format", "missing")

_GROUPS = dict.fromkeys(FILE_OPTIONS, "reading files") | {"n_jobs": "running", "progress": "running"}
_OTHER_SPELLINGS = {"k": ("-k", "--top"), "q": ("-q",), "output": ("-o",)}
_NEGATIONS = {"item_header": "--item-no-header"}
# How a message's word for a Python call reads on the command line.
_CALLS = {
    "from_log": "--transaction COL --item COL",
    "from_onehot": "--onehot",
    "from_table": "--table",
    "with_items": "--item-table",
    "with_absent": "--absent",
    "with_next": "--next-by",
    "filter": "--where",
    "top_rules": "--top K",
    "TreeClassifier": "--algorithm tree",
    "RuleSetClassifier": "--algorithm rules",
    "ModelTreeRegressor": "--algorithm model",
}
# A call checks its own options, but only once the data is read. These can be refused sooner.
_SHARES = ("min_support", "min_confidence", "alpha", "level", "tolerance", "max_overlap", "test_size")
_POSITIVE = ("k", "q", "rounds", "max_size", "max_results")


def say(message: str) -> None:
    """One line on standard error."""
    print(f"rulewood: {' '.join(message.splitlines())}", file=sys.stderr)


def names(texts: Iterable[str]) -> list[str]:
    """The names in lists like `a,b`. One that holds a comma is quoted, as in CSV."""
    try:
        rows = [next(csv.reader([text], skipinitialspace=True, strict=True)) for text in texts]
    except csv.Error as error:
        raise ValueError(f"cannot be split at its commas: {error}") from None
    return [cell.strip() for row in rows for cell in row if cell.strip()]


@dataclass
class Flag:
    """`kinds` holds the types that it takes, with `list` for any collection. `parse` reads all its texts."""

    name: str
    group: str
    help: str
    default: object = None
    kinds: set[Any] = field(default_factory=set)
    choices: list[Any] = field(default_factory=list)
    parse: Parse | None = None
    metavar: str | None = None
    takes_none: bool = False

    def allow(self, annotation: Any) -> None:
        origin = get_origin(annotation)
        if origin in (Union, UnionType):
            for member in get_args(annotation):
                self.allow(member)
        elif origin is Literal:
            self.choices += [choice for choice in get_args(annotation) if choice not in self.choices]
        elif origin is not None and issubclass(origin, Iterable):
            self.kinds.add(list)
        else:
            self.kinds.add(annotation if annotation in (bool, int, float, NoneType) else str)

    @property
    def takes_value(self) -> bool:
        return bool(self.parse or self.choices or self.kinds - {bool, NoneType})

    @property
    def word(self) -> str:
        return "--top" if self.name == "k" else "--" + self.name.replace("_", "-")

    @property
    def negation(self) -> str:
        return _NEGATIONS.get(self.name, f"--no-{self.word[2:]}")

    def shown(self, *, with_value: bool) -> list[str]:
        """The spellings that do something: a switch that is on by default shows only as its negation."""
        words = [*_OTHER_SPELLINGS.get(self.name, ())[:1], self.word]
        if self.takes_value and with_value:
            words[-1] += f" {self.metavar or self._metavar()}"
        if bool in self.kinds and self.default is not False:
            words = [*(words if self.takes_value or self.default is None else ()), self.negation]
        return words

    def value(self, given: list[Any]) -> Any:
        """What the call gets, from each time that the flag was typed. Raises `ValueError` with the fault."""
        if isinstance(last := given[-1], bool):
            return last
        texts = [text for text in given if isinstance(text, str)]
        if self.parse:
            return self.parse(texts)
        if last in self.choices:
            return last
        if self.takes_none and last.lower() == "none":
            return None
        if list in self.kinds:
            if not (listed := names(texts)) and self.name != "missing":
                raise ValueError("takes one or more names, such as a,b")
            return listed[0] if len(listed) == 1 and str in self.kinds else listed
        for kind in (int, float):
            if kind in self.kinds and (last.isdecimal() or str not in self.kinds):
                try:
                    number = kind(last)
                except ValueError:
                    continue
                return self._in_range(number)
        if str in self.kinds:
            return last
        numbers = ["a number"] if float in self.kinds else ["a whole number"] * (int in self.kinds)
        allowed = [*numbers, *filter(None, self.choices), *["none"] * self.takes_none]
        raise ValueError(f"must be {' or '.join(allowed)}, not {last!r}")

    def typed(self, value: object = ...) -> str:
        """The flag with this value, as one would type it."""
        if value is ... or isinstance(value, bool):
            return self.negation if value is False else self.word
        if isinstance(value, Mapping):
            texts = [f"{key}={_joined(entry)}" for key, entry in value.items()]
        elif list in self.kinds and value is not None:
            texts = [_joined([value] if _is_one(value) else value)]
        else:
            texts = ["none" if value is None else _joined(value)]
        # argparse would take a value that starts with a dash for a flag.
        return " ".join(f"{self.word}{'=' if text.startswith('-') else ' '}{_quoted(text)}" for text in texts)

    def _in_range(self, number: float) -> float:
        if self.name in _SHARES and not 0 <= number <= 1:
            raise ValueError(f"must be a share from 0 to 1, not {number:g}")
        if self.name in _POSITIVE and number < 1:
            raise ValueError(f"must be at least 1, not {number:g}")
        return number

    def _metavar(self) -> str:
        if (
            self.choices
            and not self.kinds - {NoneType}
            and len(listed := "|".join(map(str, self.choices))) < 45
        ):
            return listed.lower()
        if self.kinds & {int, float} and not self.kinds & {str, list}:
            return "K" if self.name == "k" else "F" if float in self.kinds else "N"
        if re.search(r"\b(column|attribute)\b", _first_sentence(self.help)):
            return "COL"
        return "A,B" if list in self.kinds else self.name.rpartition("_")[2].upper()


class Command:
    """One run of a command, which declares its flags, parses them and then makes its calls.

    `given` holds only the flags that were typed, so every other option keeps its call's default.
    """

    def __init__(self, name: str, summary: str, details: str, words: list[str], cleanup: ExitStack) -> None:
        self.name, self.cleanup = name, cleanup
        self.flags: dict[str, Flag] = {}
        self.given: dict[str, Any] = {}
        self.files: dict[str, list[str]] = {}
        self.checks: list[Callable[[], None]] = []  # these run once the flags are parsed
        details = re.sub(r"(?m)^ *(rulewood \w+ )", r"  \1", inspect.cleandoc(details))
        self._about = f"{summary[0].upper()}{summary[1:]}.\n\n{details}"
        self._words = words
        self._noted: set[str] = set()
        self._arguments: dict[str, str] = {}
        self._offered: dict[Call, dict[str, str]] = {}

    def argument(self, name: str, help: str) -> None:
        """A file that is read; or several, if the name ends in three dots."""
        self._arguments[name] = help

    def flag(self, group: str, name: str, annotation: Any, help: str, default: object = None) -> Flag:
        """Where several calls have the flag, it takes what any of them takes, and the first describes it."""
        flag = self.flags.setdefault(name, Flag(name, group, help, default))
        flag.allow(annotation)
        # Where None is the default anyway, "none" may be a name.
        may_be_none = NoneType in flag.kinds or None in flag.choices
        flag.takes_none |= may_be_none and (default is not None or not flag.kinds & {str, list})
        return flag

    def offer(self, group: str, call: Call, **renamed: str | None) -> None:
        """A flag for `k` and each keyword-only option. `renamed` gives a parameter another flag, or none."""
        described = _described_parameters(call)
        self._offered[call] = {}
        for keyword, parameter in inspect.signature(call).parameters.items():
            is_option = parameter.kind is parameter.KEYWORD_ONLY or keyword == "k"
            if name := renamed.get(keyword, keyword if is_option else None):
                self._offered[call][keyword] = name
                default = None if parameter.default is parameter.empty else parameter.default
                self.flag(
                    _GROUPS.get(name, group), name, parameter.annotation, described.get(keyword, ""), default
                )

    def reword(self, name: str, metavar: str, help: str, parse: Parse | None = None) -> None:
        """For an option that the command line takes in another form than Python does."""
        flag = self.flags[name]
        flag.metavar, flag.help, flag.parse = metavar, help, parse

    def parse(self, *main: str, required: Iterable[str] = ()) -> None:
        """Read the flags, or print the help. `main` names those that a newcomer needs."""
        words = self._words[: self._words.index("--")] if "--" in self._words else self._words
        if {"-h", "--help", "--help-all"} & set(words):
            print(self._help(main, required, in_full="--help-all" in words), flush=True)
            raise SystemExit(0)
        parser = self._parser()
        # Left to argparse, a misspelt flag is reported as some other argument that is missing.
        known = parser._option_string_actions
        for word in (word.partition("=")[0] for word in words if word.startswith("--")):
            if word not in known:
                near = "".join(f" (did you mean {match}?)" for match in near_matches(word, known)[:1])
                parser.error(f"there is no option {word}{near}")
        for name, given in vars(parser.parse_intermixed_args(self._words)).items():
            if name not in self.flags:
                self.files[name] = given
                continue
            try:
                self.given[name] = self.flags[name].value(given)
            except InputError:
                raise
            except ValueError as fault:
                parser.error(f"{self.flags[name].word} {fault}")
        for name in set(required) - self.given.keys():
            parser.error(f"{self.flags[name].shown(with_value=True)[-1]} is needed")
        for check in self.checks:
            check()

    def chosen(self, *names: str) -> dict[str, Any]:
        """Those of these flags that were given."""
        return {name: self.given[name] for name in names if name in self.given}

    def listed(self, name: str) -> list[Any]:
        value = self.given.get(name)
        return [] if value is None else [value] if _is_one(value) else list(value)

    def flags_of(self, *calls: Call) -> set[str]:
        return {name for call in calls for name in self._offered[call].values()}

    def options(self, call: Call) -> dict[str, Any]:
        """The keywords that the given flags make for this call."""
        return {key: self.given[name] for key, name in self._offered[call].items() if name in self.given}

    def call(self, call: Callable[..., Result], /, *arguments: Any, **overrides: Any) -> Result:
        with self.spelling(call):
            return call(*arguments, **self.options(call) | overrides)

    def note(self, message: str) -> None:
        """Say this, but only once."""
        if message not in self._noted:
            self._noted.add(message)
            say(message)

    def job(self, label: str) -> "Job":
        from rulewood._runtime.job import Job

        return Job(label, **self.chosen("n_jobs", "progress"))

    def refuse(self, names: Iterable[str], needed: str) -> None:
        """Refuse flags that would do nothing, rather than let the user think that they applied."""
        for name, value in self.chosen(*sorted(names)).items():
            typed = self.flags[name].typed(False if value is False else ...)
            raise InputError(f"{typed} applies only with {needed}.")

    def refuse_unused(self, used: Iterable[Call], others: Mapping[Call, str]) -> None:
        """Refuse a flag that only calls which are not made take. `others` says what brings each about."""
        for name in self.flags_of(*others) - self.flags_of(*used):
            self.refuse(
                [name], " or ".join(how for call, how in others.items() if name in self.flags_of(call))
            )

    def refuse_together(self, *names: str) -> None:
        if len(words := [self.flags[name].word for name in self.chosen(*names)]) > 1:
            raise InputError(f"{words[1]} is not allowed with {words[0]}. Give one of them.")

    @contextmanager
    def spelling(self, call: Call | None = None) -> Iterator[None]:
        """Within this, messages name options as flags; those of `call` by the flags that it was offered."""
        outside = spelling.set(partial(self._spell, self._offered[call] if call else {}))
        try:
            yield
        finally:
            spelling.reset(outside)

    def _spell(self, renamed: Mapping[str, str], name: str, value: object) -> str | None:
        flag = self.flags.get(renamed.get(name, name))
        return flag.typed(value) if flag else _CALLS.get(name)

    def _parser(self) -> argparse.ArgumentParser:
        # An abbreviation that works today would break when a flag is added.
        parser = _Parser(f"rulewood {self.name}", argument_default=argparse.SUPPRESS, allow_abbrev=False)
        for name in self._arguments:
            parser.add_argument(name.rstrip("."), nargs="+" if name.endswith("...") else 1)
        for name, flag in self.flags.items():
            add = partial(parser.add_argument, dest=name)
            words = ("--" + name.replace("_", "-"), *_OTHER_SPELLINGS.get(name, ()))
            add(*words, action="append") if flag.takes_value else add(
                *words, action="append_const", const=True
            )
            if bool in flag.kinds:
                add(flag.negation, action="append_const", const=False)
        return parser

    def _help(self, main: Iterable[str], required: Iterable[str], *, in_full: bool) -> str:
        """The main flags in a sentence each and the others by name, or all with their whole text."""
        width = min(max(shutil.get_terminal_size((100, 0)).columns - 1, 60), 110)

        def entry(head: str, text: str) -> str:
            first, rest = f"  {head:<22}  ", " " * 26
            return textwrap.fill(
                text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
            )

        def described(flag: Flag) -> str:
            return entry(", ".join(flag.shown(with_value=True)), self._explained(flag, in_full=in_full))

        needed = [self.flags[name].shown(with_value=True)[-1] for name in required]
        lines = [" ".join(["usage: rulewood", self.name, *self._arguments, *needed, "[options]"]), ""]
        lines += [self._about, "", *(entry(name.rstrip("."), text) for name, text in self._arguments.items())]
        lines += [described(self.flags[name]) for name in main]
        groups: dict[str, list[Flag]] = {}
        for flag in sorted(
            self.flags.values(), key=lambda flag: (flag.name in _GROUPS, flag.group == "running")
        ):
            if flag.name not in main:
                groups.setdefault(flag.group, []).append(flag)
        if groups and not in_full:
            lines += ["", "more options, which --help-all explains:"]
        for group, flags in groups.items():
            if in_full:
                lines += ["", f"{group}:", *map(described, flags)]
            else:
                lines.append(
                    entry(group, " ".join(word for f in flags for word in f.shown(with_value=False)))
                )
        return "\n".join(lines).rstrip()

    def _explained(self, flag: Flag, *, in_full: bool) -> str:
        def as_flag(match: re.Match[str]) -> str:
            return self._spell({}, match[1], ...) or match[1].strip('"')

        text = re.sub(r"`+([^`]+)`+", as_flag, flag.help if in_full else _first_sentence(flag.help))
        text = re.sub(r"\bNone\b", "none", text)
        shown = f"{flag.shown(with_value=True)} {text}"
        if any(choice not in shown for choice in filter(None, flag.choices)):
            text += f" The choices: {', '.join(filter(None, flag.choices))}."
        if flag.default not in (None, ()) and not isinstance(flag.default, bool):
            text += f" (default: {flag.default})"
        return text


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        raise InputError(f"{message.removesuffix('.')}. See {self.prog} --help.")


def _described_parameters(call: Call) -> dict[str, str]:
    """The text of each parameter in a numpydoc docstring."""
    section = re.search(r"(?ms)^Parameters\n-+\n(.*?)(?:\n\n\S|\Z)", inspect.getdoc(call) or "")
    entries = re.findall(r"(?m)^(\w[\w, ]*) :.*\n((?: +.*\n?)+)", section[1] if section else "")
    return {name: " ".join(text.split()) for listed, text in entries for name in listed.split(", ")}


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=[^\s.]\.) (?=[A-Z`\"])", text)[0]


def _is_one(value: object) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def _quoted(text: str) -> str:
    """In double quotes, which every shell reads, unless a shell would expand what is in them."""
    text = text.replace("\t", r"\t").replace("\n", r"\n")
    if re.search(r'["$`]|!(?!=)|\\$', text):
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.,:=+/-]+", text) else f'"{text}"'


def _joined(value: Any) -> str:
    if _is_one(value):
        return str(value)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return line.getvalue()
