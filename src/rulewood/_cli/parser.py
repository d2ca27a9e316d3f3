"""An argument parser whose refusals are one line, and whose flags cannot be abbreviated."""

import argparse
import textwrap
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

from rulewood._runtime.errors import near_matches

Args: TypeAlias = argparse.Namespace
Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Options: TypeAlias = argparse._ActionsContainer  # a parser, or a group of its options


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)

    @cached_property
    def commands(self) -> Commands:
        return self.add_subparsers(title="commands", metavar="COMMAND", required=True)

    @property
    def flags(self) -> dict[str, str]:
        """The flag of each option, by its Python name."""
        return {
            action.dest: flag
            for action in self._actions[::-1]
            for flag in action.option_strings[::-1]
            if flag[1] == "-"
        }

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"rulewood: error: {message.removesuffix('.')}. See {self.prog} --help.\n")

    def parse_command(self, argv: list[str]) -> tuple["Parser", Args]:
        """The parser of the command that `argv` names, and its arguments; files may stand between options."""
        if not argv or argv[0] not in self.commands.choices:
            self.parse_args(argv or ["--help"])
            self.error("the command must come first")
        command = self.commands.choices[argv[0]]
        command.usage = command._short_usage()
        command._refuse_unknown_flags(argv[1:])
        return command, command.parse_intermixed_args(argv[1:])

    def _short_usage(self) -> str:
        """Only what must be given; the help lists the options just below."""
        needed = sorted(
            (a for a in self._actions if a.required), key=lambda action: bool(action.option_strings)
        )
        words = (" ".join([*a.option_strings[:1], str(a.metavar)]) + "..." * (a.nargs == "+") for a in needed)
        return " ".join([self.prog, *words, "[options]"])

    def _refuse_unknown_flags(self, argv: list[str]) -> None:
        """Left to argparse, a misspelt flag is reported as some other argument that is missing."""
        for word in argv[: argv.index("--")] if "--" in argv else argv:
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in self._option_string_actions:
                near = near_matches(flag, self.flags.values())
                self.error(f"there is no option {flag}" + (f" (did you mean {near[0]}?)" if near else ""))


def add_command(commands: Commands, name: str, run: Callable[[Args], None], examples: str) -> Parser:
    """A command that calls `run`. Its docstring is the help, and its first line the summary."""
    summary, _, details = (run.__doc__ or "").partition("\n")
    parser = commands.add_parser(
        name,
        help=summary[:1].lower() + summary[1:].removesuffix("."),
        description=f"{summary}\n{textwrap.dedent(details)}",
        epilog="examples:\n" + textwrap.indent(textwrap.dedent(examples).strip(), "  "),
    )
    parser.set_defaults(run=run)
    return parser
