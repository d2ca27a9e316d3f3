"""What the commands say on standard error."""

import re
import sys

from rulewood._cli.parser import Parser

# How the library's messages speak of Python, and what the command line says instead.
_REWORDINGS = (
    (r"\b\w+=('[^']*') \((--[a-z-]+)\)", r"\2 \1"),
    (r"\b(?:from_\w+|[A-Za-z_]+=|sep|sheet|encoding|SDRRegressor) \((--[^)]*)\)", r"\1"),
    (r"\bfrom_log\([^)]*\),? or (?:with )?(?=--)", ""),
    (r'\bmine_itemsets\(kind="(\w+)"\)', r"rulewood itemsets --kind \1"),
    (r"(?<= )top_rules(?= )", "rulewood rules --top K"),
    (r"(?<= )from_baskets\.", "the default shape, with no --transaction, --onehot or --table."),
)

# A message's quoted parts are the user's own words; so is a name that is part of a path.
_NAMES = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
    r"""|(?<![\w./\\=-])(?P<name>[a-z_]+)(?:(?P<equals>=)(?:\.\.\.)?|(?![\w/\\:(-]|\.\w))"""
)


def say(message: str) -> None:
    print(f"rulewood: {' '.join(message.splitlines())}", file=sys.stderr)


def with_flags(message: str, command: Parser) -> str:
    """The library's message, naming the command's flags where it names Python keywords."""
    flags = command.flags

    def flag_for(match: re.Match[str]) -> str:
        name, rest = match["name"], match.string[match.end() :]
        if name not in flags:
            return match[0]
        if match["equals"]:
            return flags[name] + (" " if re.match(r"""[\w'"\[]""", rest) else "")
        # A plain word such as "level" is a keyword only as the subject of a refusal.
        return flags[name] if "_" in name or (match.start() == 0 and rest.startswith(" must ")) else name

    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return _NAMES.sub(flag_for, message)
