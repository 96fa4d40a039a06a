"""Photographs the page of a simulated bad deploy, into the folder named: its top, and its first site."""

import sys

from cachemeter.demo.story import SIMULATED
from cachemeter.report.page import render
from checks.stack.jaeger import browser_page

from .scenes import report_of

html = render(report_of("bad-deploy"), SIMULATED)
with browser_page("about:blank") as page:
    page.set_viewport_size({"width": 1040, "height": 800})
    page.set_content(html)
    chart = page.locator("#time figure").bounding_box()
    top = {"x": 0, "y": 0, "width": 1040, "height": chart["y"] + chart["height"] + 14}
    page.screenshot(path=f"{sys.argv[1]}/report.png", full_page=True, clip=top)
    page.locator(".site").first.screenshot(path=f"{sys.argv[1]}/report-site.png")
