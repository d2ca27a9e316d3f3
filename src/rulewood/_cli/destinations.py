"""The files that commands write. Their names are checked as the arguments are parsed, before any work."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rulewood._cli.parser import Options
from rulewood._runtime.atomic_write import replacing

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def writable(*suffixes: str) -> Callable[[str], str]:
    """The type of an option that names a file to write, with one of these endings if any are given."""

    def checked(path: str) -> str:
        target = Path(os.path.realpath(path))
        if path == "-":
            problem = "this result needs a file, not standard output"
        elif suffixes and Path(path).suffix.lower() not in suffixes:
            problem = f"its name must end in one of {', '.join(suffixes)}"
        elif not os.path.isdir(target.parent):
            problem = f"the folder {target.parent} does not exist"
        elif os.path.exists(target) and not target.is_file():
            problem = "it is a folder or a device"
        elif not os.access(target.parent, os.W_OK):
            problem = f"there is no permission to write in {target.parent}"
        else:
            return path
        raise argparse.ArgumentTypeError(f"cannot write {path}: {problem}")

    return checked


def add_plot_option(options: Options, what: str) -> None:
    options.add_argument(
        "--plot",
        type=_picture,
        metavar="FILE",
        help=f"draw {what} in a {', '.join(_PICTURE_SUFFIXES[:3])} or .jpg file (needs the plot extra)",
    )


def save_plot(path: str, kind: str, subject: object, **options: Any) -> None:
    """Draw `rulewood.plot.<kind>(subject)` in a file."""
    import matplotlib.pyplot as plt

    from rulewood import plot

    plt.switch_backend("agg")
    figure = getattr(plot, kind)(subject, **options).figure
    try:
        with replacing(path) as draft:
            figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=150, bbox_inches="tight")
    finally:
        plt.close(figure)


def _picture(path: str) -> str:
    from rulewood._runtime.errors import require

    try:
        require("matplotlib", extra="plot")
    except ImportError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return writable(*_PICTURE_SUFFIXES)(path)
