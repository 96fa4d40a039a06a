"""Photographs a simulated request's trace in Jaeger, into the PNG file named."""

import sys

from .jaeger import browser_page, jaeger, traces
from .workers import reports_of, start

with jaeger() as (pages, zipkin):
    reports_of(start("request", f"--zipkin={zipkin}", service="shop"))
    (trace,) = traces(pages, "service=shop&operation=POST+/support")
    with browser_page(f"{pages}/trace/{trace['traceID']}?uiEmbed=v0&uiTimelineHideMinimap=1") as page:
        page.locator(".endpoint-name", has_text="chat").last.click()
        page.locator(".AccordianKeyValues--header", has_text="Tags").click()
        for name in "cachemeter.gate", "cachemeter.markers":
            page.locator(".endpoint-name", has_text=name).last.click()
        page.screenshot(path=sys.argv[1])
