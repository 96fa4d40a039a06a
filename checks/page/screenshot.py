"""Photographs the top of the demo's page, and one site of a longer simulated scene, into the folder named."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from cachemeter.demo.story import SIMULATED
from cachemeter.report.page import render
from checks.stack.jaeger import browser_page

from .scenes import report_of

with TemporaryDirectory() as folder, browser_page("about:blank") as page:
    demo = Path(folder, "demo.html")
    subprocess.run([sys.executable, "-m", "cachemeter", "demo", "--html", demo], check=True)
    page.set_viewport_size({"width": 1040, "height": 800})
    page.set_content(demo.read_text())
    chart = page.locator("#time figure").bounding_box()
    top = {"x": 0, "y": 0, "width": 1040, "height": chart["y"] + chart["height"] + 14}
    page.screenshot(path=f"{sys.argv[1]}/report.png", full_page=True, clip=top)
    page.set_content(render(report_of("bad-deploy"), SIMULATED))
    page.locator(".site").first.screenshot(path=f"{sys.argv[1]}/report-site.png")
