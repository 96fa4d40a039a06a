"""The page in a real browser."""

import pytest

from checks.stack.jaeger import browser_page
from tests.support import ROOT

from .scenes import SCENES, report_of

KEPT = ROOT / ".cache/page"


@pytest.fixture(scope="module")
def browser():
    with browser_page("about:blank") as page:
        yield page.context.browser


@pytest.mark.parametrize("scene", SCENES)
def test_it_fits_and_loads_nothing(browser, scene):
    file = KEPT / f"{scene}.html"
    file.write_text(report_of(scene).to_html(), encoding="utf-8")
    for width, scheme in (1100, "light"), (760, "light"), (360, "dark"):
        page, events = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme), []
        page.on("request", lambda request, events=events: events.append(request.url))
        page.on("console", lambda message, events=events: events.append(message.text))  # as for a refused style
        page.goto(file.as_uri())
        page.screenshot(path=KEPT / f"{scene}-{width}.png", full_page=True)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert events == [file.as_uri()]
        page.close()


def test_in_a_notebook_styles_stay_apart_and_links_open_sites(browser):
    page = browser.new_page()
    page.set_content(f"<style>h1 {{ color: red }}</style><h1>Notes</h1>{report_of('25-sites')._repr_html_()}")
    frame = page.frame_locator("iframe")
    style = "(element, name) => getComputedStyle(element)[name]"
    assert page.locator("h1").evaluate(style, "fontSize") == "32px" != frame.locator("h1").evaluate(style, "fontSize")
    assert page.locator("h1").evaluate(style, "color") != frame.locator("h1").evaluate(style, "color")
    link = frame.locator(".places a").nth(1)
    site = frame.locator(link.get_attribute("href"))
    assert not site.is_visible()
    link.click()
    site.wait_for(timeout=5000)
