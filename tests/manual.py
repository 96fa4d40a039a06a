"""The manual's examples, for the tests that run them."""

import re

from tests.support import ROOT


def examples(page, language, heading=None):
    """The code blocks of a page, or of one of its sections. The heading "" names the page's opening."""
    text = (ROOT / page).read_text()
    if heading is not None:
        (text,) = [part for part in f"\n{text}".split("\n## ") if part.startswith(f"{heading}\n")]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
