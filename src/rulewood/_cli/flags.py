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
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, TypeVar, Union, get_args, get_origin

from rulewood._runtime.errors import InputError, near_matches, spelling

Call = Callable[..., Any]
Result = TypeVar("Result")

FILE_OPTIONS = ("sep", "encoding", "sheet", "header", "skip_rows", "decimal", "date_format", "missing")
RUN_OPTIONS = ("n_jobs", "progress")

# A flag has the name of its keyword, but for these. None gives the keyword no flag.
_RENAMED: dict[str, dict[str, Any]] = {
    "from_log": {"out": None},
    "with_items": {"source": "item_table", "item": "item_id"}
    | {name: f"item_{name}" for name in ("sheet", "header", "skip_rows")},
    "roll_up": {"columns": "roll_up"},
    "with_absent": {"items": "absent"},
    "with_next": {name: f"next_{name}" for name in ("by", "time", "within", "new_only")},
}
_LETTERS = {"k": "-k", "q": "-q", "output": "-o"}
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
_EXCLUSIVE = (("transaction", "onehot", "table"), ("min_support", "min_count"), ("test_size", "folds"))


def say(message: str) -> None:
    """One line on standard error."""
    print(f"rulewood: {' '.join(message.splitlines())}", file=sys.stderr)


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    return "".join(f" (did you mean {match}?)" for match in near_matches(name, candidates)[:1])


def names(texts: Iterable[str]) -> list[str]:
    """The names in lists like `a,b`. One that holds a comma is quoted, as in CSV."""
    rows = (next(csv.reader([text], skipinitialspace=True, strict=True)) for text in texts)
    try:
        return [cell.strip() for row in rows for cell in row if cell.strip()]
    except csv.Error as error:
        raise ValueError(f"cannot be split at its commas: {error}") from None


@dataclass
class Flag:
    """`annotation` says what it takes, unless `parse` reads its texts: one for each time that it is typed."""

    name: str
    annotation: Any
    help: str
    metavar: str = ""
    parse: Callable[[list[str]], Any] | None = None
    default: object = None
    required: bool = False

    @cached_property
    def kinds(self) -> set[Any]:
        """Of bool, int, float, str and list. None is not among them, nor are the choices."""
        return {each for each in _members(self.annotation) if isinstance(each, type)}

    @cached_property
    def choices(self) -> list[str]:
        return list(dict.fromkeys(each for each in _members(self.annotation) if isinstance(each, str)))

    @property
    def takes_value(self) -> bool:
        return bool(self.choices or self.kinds - {bool})

    @property
    def takes_none(self) -> bool:
        """Among names, "none" is a name. Only `adjust` has a None that is not its default anyway."""
        return self.name == "adjust" or (None in _members(self.annotation) and not self.kinds & {str, list})

    @property
    def word(self) -> str:
        return "--top" if self.name == "k" else "--" + self.name.replace("_", "-")

    @property
    def negation(self) -> str:
        return "--item-no-header" if self.name == "item_header" else f"--no-{self.word[2:]}"

    @property
    def usage(self) -> str:
        """The flag, with a word for its value."""
        if not self.takes_value or self.metavar:
            return f"{self.word} {self.metavar}".strip()
        if not self.kinds and len(listed := "|".join(self.choices)) < 45:
            return f"{self.word} {listed}"
        if self.kinds and self.kinds <= {int, float}:
            return f"{self.word} {'K' if self.name == 'k' else 'F' if float in self.kinds else 'N'}"
        if re.search(r"\b(column|attribute)\b", _first_sentence(self.help)):
            return f"{self.word} COL"
        return f"{self.word} {'A,B' if list in self.kinds else self.name.rpartition('_')[2].upper()}"

    def shown(self, word: str) -> list[str]:
        """The spellings that do something: a switch that is on by default shows only as its negation."""
        letter = [_LETTERS[self.name]] if self.name in _LETTERS else []
        negation = [self.negation] if bool in self.kinds and self.default is not False else []
        return negation if self.default is True and not self.takes_value else [*letter, word, *negation]

    def value(self, typed: list[Any]) -> Any:
        """What the call gets, from each time that the flag was typed. Raises `ValueError` with the fault."""
        if isinstance(last := typed[-1], bool):
            return last
        texts = [text for text in typed if isinstance(text, str)]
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
        if str in self.kinds:
            return int(last) if int in self.kinds and last.isdecimal() else last
        if (number := _number(last, self.kinds)) is None:
            numbers = ["a number"] if float in self.kinds else ["a whole number"] * (int in self.kinds)
            allowed = [*numbers, *self.choices, *["none"] * self.takes_none]
            raise ValueError(f"must be {' or '.join(allowed)}, not {last!r}")
        if self.name in _SHARES and not 0 <= number <= 1:
            raise ValueError(f"must be a share from 0 to 1, not {number:g}")
        if self.name in _POSITIVE and number < 1:
            raise ValueError(f"must be at least 1, not {number:g}")
        return number

    def typed(self, value: object = ...) -> str:
        """The flag with this value, as one would type it."""
        if value is ... or isinstance(value, bool):
            return self.negation if value is False else self.word
        if isinstance(value, Mapping):
            texts = [f"{key}={_as_csv(entry)}" for key, entry in value.items()]
        elif value is None:
            texts = ["none"]
        else:
            texts = [str(value) if isinstance(value, str) and list not in self.kinds else _as_csv(value)]
        # argparse would take a value that starts with a dash for a flag.
        return " ".join(f"{self.word}{'=' if text.startswith('-') else ' '}{_quoted(text)}" for text in texts)


def switch(name: str, help: str) -> Flag:
    return Flag(name, bool, help, default=False)


@cache
def flag_names(call: Call) -> dict[str, str]:
    """The keyword of `call` that each of its flags gives. `k` and each keyword-only option has one."""
    parameters = inspect.signature(call).parameters.values()
    plain = {
        each.name: each.name for each in parameters if each.kind is each.KEYWORD_ONLY or each.name == "k"
    }
    named = plain | _RENAMED.get(call.__name__, {})
    return {named[each.name]: each.name for each in parameters if named.get(each.name)}


def names_of(*calls: Call) -> set[str]:
    return {name for call in calls for name in flag_names(call)}


def flags_of(*calls: Call) -> list[Flag]:
    """With the types and defaults of the calls' signatures, and the texts of their numpydoc docstrings."""
    flags = []
    for call in calls:
        section = (inspect.getdoc(call) or "").partition("\nParameters\n")[2].partition("\n\n")[0]
        entries = re.findall(r"(?m)^(\w[\w, ]*) :.*\n((?: +.*\n?)+)", section)
        texts = {
            keyword: " ".join(text.split()) for listed, text in entries for keyword in listed.split(", ")
        }
        parameters = inspect.signature(call).parameters
        for name, keyword in flag_names(call).items():
            parameter = parameters[keyword]
            default = None if parameter.default is parameter.empty else parameter.default
            flags.append(Flag(name, parameter.annotation, texts.get(keyword, ""), default=default))
    return flags


class Command:
    """One run of a command, which parses its flags and then makes its calls.

    `given` holds only the flags that were typed, so every other option keeps its call's default.
    """

    def __init__(self, name: str, about: str, words: list[str], cleanup: ExitStack) -> None:
        self.name, self._about, self._words, self.cleanup = name, about, words, cleanup
        self.flags: dict[str, Flag] = {}
        self.given: dict[str, Any] = {}
        self.files: dict[str, list[str]] = {}
        self.note = cache(say)  # for what is said only once

    def parse(self, files: Mapping[str, str], groups: Mapping[str, Iterable[Flag]], *main: str) -> None:
        """Read the words, or print the help. `main` names the flags that a newcomer needs.

        `files` describes each argument; one that ends in three dots is several files. A flag that is listed
        again takes what any listing takes, and the first describes it.
        """
        headings: dict[str, list[str]] = {heading: [] for heading in (*groups, "reading files", "running")}
        for heading, flags in groups.items():
            for flag in flags:
                if first := self.flags.get(name := flag.name):
                    self.flags[name] = replace(first, annotation=first.annotation | flag.annotation)
                else:
                    self.flags[name] = flag
                    shared = "reading files" if name in FILE_OPTIONS else "running" * (name in RUN_OPTIONS)
                    headings[shared or heading].append(name)
        words = self._words[: self._words.index("--")] if "--" in self._words else self._words
        if {"-h", "--help", "--help-all"} & set(words):
            print(self._help(files, headings, main, in_full="--help-all" in words), flush=True)
            raise SystemExit(0)
        parser = self._parser(files)
        # Left to argparse, a misspelt flag is reported as some other argument that is missing.
        for word in (word.partition("=")[0] for word in words if word.startswith("--")):
            if word not in (known := parser._option_string_actions):
                parser.error(f"there is no option {word}{did_you_mean(word, known)}")
        typed = vars(parser.parse_intermixed_args(self._words))
        self.files = {name: typed[name] for name in typed if name not in self.flags}
        for name, flag in self.flags.items():
            if name in typed:
                try:
                    self.given[name] = flag.value(typed[name])
                except ValueError as fault:
                    parser.error(str(fault) if isinstance(fault, InputError) else f"{flag.word} {fault}")
            elif flag.required:
                parser.error(f"{flag.usage} is needed")
        for rivals in _EXCLUSIVE:
            if len(both := [self.flags[name].word for name in self.chosen(*rivals)]) > 1:
                raise InputError(f"{both[1]} is not allowed with {both[0]}. Give one of them.")

    def chosen(self, *names: str) -> dict[str, Any]:
        """Those of these flags that were given."""
        return {name: self.given[name] for name in names if name in self.given}

    def listed(self, name: str) -> list[Any]:
        return [] if (value := self.given.get(name)) is None else _as_list(value)

    def options(self, call: Call) -> dict[str, Any]:
        """The keywords that the given flags make for this call."""
        return {key: self.given[name] for name, key in flag_names(call).items() if name in self.given}

    def call(self, call: Callable[..., Result], *arguments: Any) -> Result:
        return call(*arguments, **self.options(call))

    def refuse(self, names: Iterable[str], needed: str) -> None:
        """Refuse flags that would do nothing, rather than let the user think that they applied."""
        for name, value in self.chosen(*sorted(names)).items():
            typed = self.flags[name].typed(False if value is False else ...)
            raise InputError(f"{typed} applies only with {needed}.")

    def refuse_unused(self, used: Iterable[Call], others: Mapping[Call, str], needed: str = "{}") -> None:
        """Refuse a flag that only calls which are not made take. `others` says what brings each about."""
        for name in sorted(names_of(*others) - names_of(*used)):
            ways = " or ".join(way for call, way in others.items() if name in flag_names(call))
            self.refuse([name], needed.format(ways))

    @contextmanager
    def spelling(self, call: Call | None = None) -> Iterator[None]:
        """Within this, messages name options as flags; those of `call` by its own names for them."""
        renamed = _RENAMED.get(call.__name__, {}) if call else {}
        outside = spelling.set(lambda name, value: self._spelled(renamed.get(name, name), value))
        try:
            yield
        finally:
            spelling.reset(outside)

    def _spelled(self, name: str, value: object = ...) -> str | None:
        return self.flags[name].typed(value) if name in self.flags else _CALLS.get(name)

    def _parser(self, files: Iterable[str]) -> argparse.ArgumentParser:
        # An abbreviation that works today would break when a flag is added.
        parser = _Parser(f"rulewood {self.name}", argument_default=argparse.SUPPRESS, allow_abbrev=False)
        for name in files:
            parser.add_argument(name.rstrip("."), nargs="+" if name.endswith("...") else 1)
        for name, flag in self.flags.items():
            words = {flag.word, "--" + name.replace("_", "-"), _LETTERS.get(name, flag.word)}
            action = "append" if flag.takes_value else "append_const"
            parser.add_argument(*sorted(words), dest=name, action=action, const=not flag.takes_value or None)
            if bool in flag.kinds:
                parser.add_argument(flag.negation, dest=name, action="append_const", const=False)
        return parser

    def _help(
        self, files: Mapping[str, str], headings: Mapping[str, list[str]], main: Sequence[str], in_full: bool
    ) -> str:
        """The main flags in a sentence each and the others by name, or all with their whole text."""
        width = min(max(shutil.get_terminal_size((100, 0)).columns - 1, 60), 110)
        fill = partial(textwrap.fill, width=width, subsequent_indent=" " * 26, break_on_hyphens=False)

        def entry(head: str, text: str) -> str:
            return fill(text, initial_indent=f"  {head:<22}  ")

        def explained(flag: Flag) -> str:
            head = ", ".join(flag.shown(flag.usage))
            text = flag.help if in_full else _first_sentence(flag.help)
            text = re.sub(r"`+([^`]+)`+", lambda code: self._spelled(code[1]) or code[1].strip('"'), text)
            text = re.sub(r"\bNone\b", "none", text)
            if any(choice not in f"{head} {text}" for choice in flag.choices):
                text += f" The choices: {', '.join(flag.choices)}."
            if flag.default not in (None, ()) and not isinstance(flag.default, bool):
                text += f" (default: {flag.default})"
            return entry(head, text)

        needed = [flag.usage for flag in self.flags.values() if flag.required]
        lines = [" ".join(["usage: rulewood", self.name, *files, *needed, "[options]"]), "", self._about, ""]
        lines += [entry(name.rstrip("."), text) for name, text in files.items()]
        lines += [explained(self.flags[name]) for name in main]
        if len(main) < len(self.flags) and not in_full:
            lines += ["", "more options, which --help-all explains:"]
        for heading, listed in headings.items():
            if flags := [self.flags[name] for name in listed if name not in main]:
                words = " ".join(word for flag in flags for word in flag.shown(flag.word))
                lines += ["", f"{heading}:", *map(explained, flags)] if in_full else [entry(heading, words)]
        return "\n".join(lines).rstrip()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.removesuffix('.')}. See {self.prog} --help.")


def _members(annotation: Any) -> list[Any]:
    """What a union allows: None, literal values, and types. A collection is `list`, and a path `str`."""
    origin = get_origin(annotation)
    if origin in (Union, UnionType):
        return [each for member in get_args(annotation) for each in _members(member)]
    if origin is Literal:
        return list(get_args(annotation))
    if origin is not None and issubclass(origin, Iterable):
        return [list]
    return [None if annotation is NoneType else annotation if annotation in (bool, int, float) else str]


def _number(text: str, kinds: set[Any]) -> float | None:
    for kind in (kind for kind in (int, float) if kind in kinds):
        with suppress(ValueError):
            return kind(text)
    return None


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=[^\s.]\.) (?=[A-Z`\"])", text)[0]


def _as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _as_csv(value: Any) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(_as_list(value))
    return line.getvalue()


def _quoted(text: str) -> str:
    """In double quotes, which every shell reads, unless a shell would expand what is in them."""
    text = text.replace("\t", r"\t").replace("\n", r"\n")
    if re.search(r'["$`]|!(?!=)|\\$', text):
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.,:=+/-]+", text) else f'"{text}"'
