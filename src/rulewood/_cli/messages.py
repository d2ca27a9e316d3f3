"""What the commands say on standard error."""

import sys


def say(message: str) -> None:
    print(f"rulewood: {' '.join(message.splitlines())}", file=sys.stderr)
