"""The architecture page names only files that exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_path_on_the_page_exists():
    page = (ROOT / "docs/architecture.md").read_text()
    paths = set(re.findall(r"`(\w+/[\w/.]*)`", page))
    assert len(paths) > 40
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "flowctl" / p).exists())] == []
