"""Reads the repository's Markdown pages."""

import re
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(page.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "clients/*/README.md")
    for page in ROOT.glob(pattern)
)


def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def _inline(page, kind):
    return [each for token in _tokens(page) for each in token.children or () if each.type == kind]


def links(page):
    """The targets of a page's links and images."""
    images = [image.attrs["src"] for image in _inline(page, "image")]
    return [link.attrs["href"] for link in _inline(page, "link_open")] + images


def anchors(page):
    """The fragments that GitHub gives a page's headings."""
    return {
        re.sub(r"[^\w\- ]", "", text.content.lower()).replace(" ", "-")
        for opening, text in pairwise(_tokens(page))
        if opening.type == "heading_open"
    }


def fences(page):
    """The language and the text of each block of code."""
    return [(token.info, token.content) for token in _tokens(page) if token.type == "fence"]


def blocks(page, language):
    return [text for kind, text in fences(page) if kind == language]


def mentions(page, program):
    """What follows each use of `program` in a page's code."""
    code = "\n".join([*blocks(page, "sh"), *spans(page)]).replace("\\\n", " ")
    start = r"(?:^|\| |\(|^\w+=\S+ )"
    return re.findall(rf"{start}\s*{program} +([a-z-][^\n#|>]*)", code, re.MULTILINE)


def spans(page):
    """The code inside a page's sentences and tables."""
    return [span.content for span in _inline(page, "code_inline")]
