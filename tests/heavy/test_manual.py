"""The snippets that need a framework. Ray's run in test_ray.py, where it is kept on loopback."""

import pytest

from tests.support.manual import PAGES, blocks, imports, run_blocks


def without_ray(page):
    return [source for source in blocks(page) if not imports(source, "ray")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(imports, without_ray(page)))], ids=lambda p: p.name
)
def test_a_pages_snippets_run(tmp_path, page):
    run_blocks(tmp_path, without_ray(page))
    assert list(tmp_path.rglob("*tfevents*"))
