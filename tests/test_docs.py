"""The manual names everything that users can meet, and its links lead somewhere."""

import re

import pytest

from cachemeter.live.options import Options
from cachemeter.model import reasons
from cachemeter.model.causes import FIXES
from cachemeter.otel import metrics, names
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_public_name_is_in_the_reference():
    exported = [value for module in (names, metrics) for value in vars(module).values() if isinstance(value, str)]
    expected = {name.removeprefix("cachemeter.") for name in exported if re.fullmatch(r"cachemeter(\.\w+)+", name)}
    expected -= {"gate", "otel", "otel.names", "otel.metrics"}  # a span's name, and modules'
    written = set(
        re.findall(r"`([^`]+)`", "".join((ROOT / "docs" / page).read_text() for page in ("reference.md", "misses.md")))
    )
    assert {*expected, *reasons.SENTENCES, *FIXES, *Options.__struct_fields__} - written == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
