"""Runs every code sample of the manual, page by page, in a folder that holds a copy of examples/."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samples(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = "".join(samples(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("rulewood ")]


def run_in(folder, command):
    shutil.copytree(ROOT / "examples", folder / "examples")
    environment = {**os.environ, "MPLBACKEND": "Agg", "PYTHON": sys.executable, "COLUMNS": "130"}
    done = subprocess.run(
        command, cwd=folder, env=environment, input="", capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if samples(page, "python")], ids=lambda page: page.name
)
def test_python_samples_run(page, tmp_path):
    run_in(tmp_path, [sys.executable, "-c", "\n".join(samples(page, "python"))])


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_run(page, tmp_path):
    preamble = ["set -eo pipefail", 'rulewood() { "$PYTHON" -m rulewood "$@"; }']
    run_in(tmp_path, ["bash", "-c", "\n".join([*preamble, *commands(page)])])


def test_the_readme_prints_what_it_shows(tmp_path):
    (program,) = samples(PAGES[0], "python")
    assert run_in(tmp_path, [sys.executable, "-c", program]) == samples(PAGES[0], "text")[1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_the_readmes_first_command_prints_what_it_shows(tmp_path):
    on_a_terminal = "import pty, sys; pty.spawn([sys.executable, '-m', *sys.argv[1:]])"
    printed = run_in(
        tmp_path, [sys.executable, "-c", on_a_terminal, *commands(PAGES[0])[0].split(), "--no-progress"]
    )
    assert printed.startswith(samples(PAGES[0], "text")[0])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
