"""The manual's links and paths lead somewhere, and so do the source's references to the manual."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A word in backticks that starts with one of these is taken for a path in the repository.
FOLDERS = (
    ".ci",
    "analysis",
    "containers",
    "deploy",
    "docs",
    "experiments",
    "model",
    "profiles",
    "runtime",
    "scenarios",
)

FENCED = re.compile(r"^ *```.*?^ *```", re.S | re.M)
CODE = re.compile(r"`[^`]+`")
LINK = re.compile(r"\]\(([^)\s]+)\)")
HEADING = re.compile(r"^#+ +(.*)", re.M)
REPOSITORY_PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w./*-]*")
MANUAL_PATH = re.compile(r"(?<![\w./-])docs/[\w./#-]*")


def files(root: Path) -> Iterator[Path]:
    """Without git, which an unpacked archive lacks."""
    yield from (path for path in root.iterdir() if path.is_file())
    for folder in FOLDERS:
        for directory, _, names in os.walk(root / folder):
            if Path(directory).name != "__pycache__":
                yield from (Path(directory, name) for name in names)


def anchors(page: Path) -> set[str]:
    """As GitHub makes them, with a number after each repeat."""
    headings = HEADING.findall(FENCED.sub("", page.read_text(encoding="utf-8")))
    slugs = Counter(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def resolves(source: Path, start: Path, target: str) -> bool:
    name, _, anchor = target.partition("#")
    path = start / name if name else source
    return path.exists() and (not anchor or (path.suffix == ".md" and anchor in anchors(path)))


def links(text: str) -> list[str]:
    prose = CODE.sub("", FENCED.sub("", text))
    return [link for link in LINK.findall(prose) if not re.match(r"\w+:", link)]


def quoted_paths(text: str) -> list[str]:
    code = " ".join(FENCED.findall(text) + CODE.findall(FENCED.sub("", text)))
    # NAME stands for any name.
    return [path.rstrip("./").replace("NAME", "*") for path in REPOSITORY_PATH.findall(code)]


def dead_ends(root: Path) -> list[str]:
    found = []
    for file in files(root):
        text = file.read_text(encoding="utf-8", errors="replace")
        if file.suffix == ".md":
            dead = [link for link in links(text) if not resolves(file, file.parent, link)]
            dead += [path for path in quoted_paths(text) if not any(root.glob(path))]
        elif file != Path(__file__):
            named = [path.rstrip(".") for path in MANUAL_PATH.findall(text)]
            dead = [path for path in named if not resolves(file, root, path)]
        else:
            continue
        found += [f"{file.relative_to(root)}: {target}" for target in dead]
    return found


def test_every_link_and_path_leads_somewhere():
    found = dead_ends(ROOT)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("part", ["guide", "reference", "internals", "results"])
def test_a_parts_index_lists_all_its_pages(part):
    index = ROOT / "docs" / part / "README.md"
    pages = {page.name for page in index.parent.glob("*.md")} - {index.name}
    assert pages <= set(links(index.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("file", "text", "right", "wrong"),
    [
        ("README.md", "[a\nlink]({})", "docs/page.md", "docs/gone.md"),
        ("README.md", "[`code`]({})", "docs/page.md#the-c-api", "docs/page.md#a-comment"),
        ("README.md", "# Here\n[above]({})", "#here", "#there"),
        ("docs/other.md", "![figure]({})", "page.md", "docs/page.md"),
        ("README.md", "Run `cat {}`.", "docs/page.md", "runtime/gone.c"),
        ("README.md", "```sh\ncat {}\n```", "docs/*.md", "docs/*.c"),
        ("main.c", "/* See {}. */", "docs/page.md", "docs/gone.md"),
    ],
)
def test_a_planted_fault_is_found(tmp_path, file, text, right, wrong):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/page.md").write_text("# The `C` API\n\n```sh\n# A comment\n```\n")
    (tmp_path / file).write_text(text.format(right))
    assert dead_ends(tmp_path) == []
    (tmp_path / file).write_text(text.format(wrong))
    assert dead_ends(tmp_path) == [f"{file}: {wrong}"]
