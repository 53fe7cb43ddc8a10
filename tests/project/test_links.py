"""Every relative link and anchor in the Markdown files resolves, and the index has every page."""

import re

import pytest

from harness import ROOT

CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
CODE_SPAN = re.compile(r"(`+).+?\1", re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]*))?\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them: the second heading of a name ends in -1."""
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
             for heading in HEADING.findall(prose(page))]
    return {f"{name}-{earlier}" if (earlier := names[:index].count(name)) else name
            for index, name in enumerate(names)}


def links(page):
    return [((page.parent / path if path else page).resolve(), anchor)
            for path, anchor in LINK.findall(CODE_SPAN.sub("", prose(page)))]


def broken_links(root):
    return [f"{page.relative_to(root)} links to {target} {anchor}"
            for page in [*root.glob("*.md"), *root.glob("docs/**/*.md")]
            for target, anchor in links(page)
            if not target.exists() or anchor and anchor not in anchors(target)]


def test_every_link_resolves():
    broken = broken_links(ROOT)
    assert not broken, "\n".join(broken)


def test_the_index_has_every_page():
    index = (ROOT / "docs/README.md").resolve()
    listed = {target for target, _ in links(index)}
    assert set(index.parent.rglob("*.md")) - listed - {index} == set()


@pytest.mark.parametrize("text, is_broken", [
    ("[a](docs/b.md) [a](docs/b.md#the-daemons-unit) [a](#top) [a](https://example.org/c)", False),
    ("[a](docs/b.md#the-daemons-unit-1) `rows[i](x)`\n```\n[a](gone.md)\n```", False),
    ("[a](b.md)", True),
    ("[`a`\nover two lines](docs/b.md#gone)", True),
    ("[a](docs/b.md#a-comment)", True),
    ("[a](#the-daemons-unit)", True),
])
def test_one_page(tmp_path, text, is_broken):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/b.md").write_text("## The daemon's `unit`\n" * 2 + "```\n# a comment\n```\n")
    (tmp_path / "a.md").write_text(f"# Top\n{text}\n")
    assert bool(broken_links(tmp_path)) == is_broken
