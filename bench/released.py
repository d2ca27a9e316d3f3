"""Release 0.1, built from the repository's history, to be timed beside this checkout."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMMIT = "8a69d51"
_CHECKOUT = Path(__file__).parent.parent


def released_path() -> Path:
    """The folder to import it from: `RULEWOOD_RELEASED`, or else one that is built once under build/."""
    folder = Path(os.environ.get("RULEWOOD_RELEASED", _CHECKOUT / "build" / COMMIT))
    if not (folder / "rulewood").exists():
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "rulewood.tar")
            subprocess.run(["git", "-C", _CHECKOUT, "archive", "--output", archive, COMMIT], check=True)
            install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, archive]
            subprocess.run([sys.executable, "-m", *install], check=True)
    return folder
