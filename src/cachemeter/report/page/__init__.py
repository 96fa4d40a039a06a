"""The report as one page that loads nothing and runs no script.

`charts` works out where things stand, and the templates draw them as SVG. No element has a style attribute, so a
content security policy can allow the page's one style sheet by its hash, and nothing else.
"""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING

from .. import advice, deploys, words
from ..contents import Contents
from ..periods import shows_a_trend
from . import captions, charts, sites

if TYPE_CHECKING:
    from jinja2 import Template

MOST_BYTES = 1_900_000  # Under 2 MB, a page can be mailed.
_MOST_ROOM = 200
_INDENT = re.compile(r"\n\s+")


@cache
def _style() -> str:
    return _INDENT.sub("\n", files(__package__).joinpath("page.css").read_text(encoding="utf-8"))


def content_security_policy() -> str:
    """All that the page needs. It carries this itself, and a server can also send it as a header."""
    digest = b64encode(sha256(_style().encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:"


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Most processes never render a page.

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        advice=advice, captions=captions, deploys=deploys, charts=charts, shows_a_trend=shows_a_trend, words=words
    )
    return environment.get_template("page.html")


def render(report: Contents, note: str = "", *, is_framed: bool = False) -> str:
    """`note` is a line shown under the title. A page that is too large gives its least costly sites less room."""
    shared = {"report": report, "note": note, "style": _style(), "policy": content_security_policy()}
    room, views = _MOST_ROOM, sites.views(report)
    while True:
        page = _INDENT.sub("\n", _template().render(shared, sites=views, room=room, is_framed=is_framed))
        if len(page.encode(errors="replace")) <= MOST_BYTES or room == 1:
            return page
        room //= 2


def render_framed(report: Contents) -> str:
    """For a notebook. In a frame, neither the page's styles nor the notebook's reach the other."""
    return (
        f'<iframe title="cachemeter report" sandbox="" srcdoc="{escape(render(report, is_framed=True))}" '
        'width="100%" height="760" style="border: 0; resize: vertical"></iframe>'
    )
