import pytest

from tests.docs.pages import PAGES, ROOT, anchors, links


def resolves(page, link):
    path, _, fragment = link.partition("#")
    target = (ROOT / page).parent / path if path else ROOT / page
    return target.exists() and (not fragment or fragment in anchors(target))


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    assert [link for link in links(page) if "://" not in link and not resolves(page, link)] == []


def test_the_readme_links_every_page_of_the_manual():
    linked = {link.partition("#")[0] for link in links("README.md")}
    assert {page for page in PAGES if page.startswith("docs/")} <= linked
