"""conda-forge's Jaeger, which has a Zipkin receiver and no OTLP."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from .servers import TOOLS, environment, eventually, free_address, get, get_json, running

_OTHER_LISTENERS = (
    "admin.http.host-port",
    "http-server.host-port",
    "query.grpc-server.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
)


@contextmanager
def jaeger():
    """Yields the URLs of its pages and of its Zipkin receiver."""
    pages, zipkin = free_address(), free_address()
    with running(
        TOOLS / "conda/bin/jaeger-all-in-one",
        f"--query.http-server.host-port={pages}",
        f"--collector.zipkin.host-port={zipkin}",
        *(f"--{flag}={free_address()}" for flag in _OTHER_LISTENERS),
        "--log-level=error",
        env=environment(JAEGER_DISABLED="true"),  # its tracing of itself
    ):
        eventually(lambda: get(f"http://{pages}/api/services"))
        yield f"http://{pages}", f"http://{zipkin}/api/v2/spans"


def tags(span):
    return {tag["key"]: tag["value"] for tag in span["tags"]}


def traces(pages, query):
    return eventually(lambda: get_json(f"{pages}/api/traces?{query}")["data"])


@contextmanager
def browser_page(url):
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[only_loopback, "--disable-quic"])
        page = browser.new_page(viewport={"width": 1200, "height": 1296})
        page.goto(url)
        yield page
