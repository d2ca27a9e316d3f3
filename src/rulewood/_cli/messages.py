"""What the commands say on standard error."""

import re
import sys

from rulewood._cli.parser import Parser

_FLAGS_FOR_CALLS = {"top_rules": "--top", "from_onehot": "--onehot", "from_table": "--table"}

# A message's quoted parts are the user's own words; so is a name that is part of a path.
_NAMES = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
    r"""|(?<![\w./\\=-])(?P<name>[a-z_]+)(?:(?P<equals>=)(?P<ellipsis>\.\.\.)?|(?![\w/\\:(-]|\.\w))"""
)


def say(message: str) -> None:
    print(f"rulewood: {' '.join(message.splitlines())}", file=sys.stderr)


def with_flags(message: str, command: Parser) -> str:
    """The library's message, naming the command's flags where it names Python keywords."""
    flags = {**_FLAGS_FOR_CALLS, **command.flags}

    def flag_for(match: re.Match[str]) -> str:
        name, rest = match["name"], message[match.end() :]
        if name not in flags:
            return match[0]
        if match["equals"]:
            return flags[name] + (" " if re.match(r"""[\w'"\[]""", rest) else "")
        # A plain word such as "level" is a keyword only as the subject of a refusal.
        return flags[name] if "_" in name or (match.start() == 0 and rest.startswith(" must ")) else name

    return _NAMES.sub(flag_for, message)
