"""The report's JavaScript: ES modules that are joined into the one script of the page."""

import re
from importlib.resources import files

_MODULE_SYNTAX = re.compile(r"^import [^;]+;\n|^export ", re.MULTILINE)


def joined_script() -> str:
    """The modules in one scope, so their top-level names must differ. Only `main.js` acts, and it is last."""
    modules = {path.name: path for path in files(__package__).iterdir() if path.name.endswith(".js")}
    names = sorted(modules, key=lambda name: (name == "main.js", name))
    return _MODULE_SYNTAX.sub("", "\n".join(modules[name].read_text(encoding="utf-8") for name in names))
