"""The code blocks and commands of the README and docs/."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def prose_of(page):
    return BLOCK.sub("", text_of(page))


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(text_of(page)) if kind == language]


def commands(page):
    """Each command of the page's shell blocks, in order, as if the virtual environment were active."""
    lines = [line for code in blocks(page, "sh") for line in code.replace("\\\n", "").splitlines()]
    found = [shlex.split(part, comments=True) for line in lines for part in line.split("&&")]
    return [shlex.join([Path(words[0]).name, *words[1:]]) for words in found if words]
