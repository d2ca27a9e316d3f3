"""An MkDocs hook for the pages that are not in docs/: the README, the changelog and the reference."""

import re
from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
MODULES = ("rulewood", "rulewood.plot", "rulewood.distributed", "rulewood.mlxtend")


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = {
        "index.md": re.sub(r'(\]\(|src=")docs/', r"\1", readme),
        "CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "]("),
        "LICENSE": (ROOT / "LICENSE").read_text(),
    }
    for name in MODULES:
        module = import_module(name)
        entries = (f"::: {name}.{member}" for member in sorted(module.__all__, key=str.lower))
        pages[f"reference/{name}.md"] = "\n\n".join([f"# {name}", module.__doc__, *entries])
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
    return files
