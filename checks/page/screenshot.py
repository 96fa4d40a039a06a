"""Photographs the page of a simulated bad deploy, down to its first site, into the PNG file named."""

import sys

from cachemeter.demo.story import SIMULATED
from cachemeter.report.page import render
from checks.stack.jaeger import browser_page

from .scenes import report_of

html = render(report_of("bad-deploy"), SIMULATED)
with browser_page("about:blank") as page:
    page.set_viewport_size({"width": 1040, "height": 800})
    page.set_content(html)
    site = page.locator(".site").first.bounding_box()
    clip = {"x": 0, "y": 0, "width": 1040, "height": site["y"] + site["height"] + 16}
    page.screenshot(path=sys.argv[1], full_page=True, clip=clip)
