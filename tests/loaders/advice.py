"""A user who does what each message says first, in Python or on the command line."""

import re
import shlex
import warnings

import rulewood as rw
from rulewood._cli import main

_KEYWORD = r"\w+=(?:'[^']*'|\[[^\]]*\]|\w+)"
_PYTHON = re.compile(rf"(?:[Gg]ive |with (from_\w+)\(source,? ?)((?:{_KEYWORD}(?:, | and )?)*)(?<![Gg]ive )")
_FLAGS = re.compile(r"(?:[Gg]ive|with) (--.*?)(?:[.;:](?: (?!--)|$))")


def follow_in_python(path, loader="from_baskets", **options):
    """The result once no message is left, and the messages on the way."""
    messages = []
    while len(messages) < 3:
        try:
            with warnings.catch_warnings(action="error", category=rw.RulewoodWarning):
                return getattr(rw, loader)(path, **options), messages
        except (rw.InputError, rw.RulewoodWarning) as problem:
            messages.append(str(problem))
        advice = _PYTHON.search(messages[-1])
        assert advice, messages
        loader = advice[1] or loader
        options |= eval(f"dict({advice[2].replace(' and ', ', ')})")
    raise AssertionError(messages)


def follow_in_shell(path, capsys, *flags):
    index, messages = f"{path}.rwi", []
    while len(messages) < 3:
        status = main(["index", str(path), "-o", index, *flags])
        said = [
            line
            for line in capsys.readouterr().err.splitlines()
            if re.match("rulewood: (warning|error)", line)
        ]
        if not said:
            assert status == 0
            return rw.load(index)
        messages.append(said[0])
        advice = _FLAGS.search(said[0])
        assert advice, messages
        flags += tuple(shlex.split(advice[1].replace(" and --", " --")))
    raise AssertionError(messages)
