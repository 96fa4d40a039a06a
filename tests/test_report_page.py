"""The report as a page and as text."""

import base64
import hashlib
import html
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import cachemeter
from cachemeter import Known
from cachemeter.report.periods import Release
from cachemeter.report.pictures import Call
from cachemeter.report.words import dollars, percent
from tests.support import (
    CLAUDE,
    GPT,
    GPT_EXPLICIT,
    HELLO,
    MARK,
    chat_usage,
    completion,
    prose,
    replying,
    run_python,
    simulated,
    text_block,
)

MARKUP = "\"><script>alert(1)</script><b title='&amp;"


def body_of(report):
    return ElementTree.fromstring(re.search("<body>.*</body>", report.to_html(), re.DOTALL)[0])


def with_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def text_of(element):
    return " ".join(element.itertext())


def spans(figure):
    """Each coloured part's share of the figure's width."""
    return {rect.get("class"): float(rect.get("width").rstrip("%")) for rect in figure.iter("rect")}


def section(body, name):
    return body.find(f".//section[@id='{name}']")


def chat(usage, model=GPT):
    replying(completion(usage, model)).client("openai").chat.completions.create(model=model, messages=HELLO)


def miss_twice(site):
    client = simulated().client("anthropic")
    with cachemeter.turn(site):
        for second in range(3):
            system = [text_block(f"It is 10:00:0{second}. {prose(site, 9000)}", **MARK)]
            client.messages.create(model=CLAUDE, max_tokens=9, system=system, messages=HELLO)


@pytest.mark.parametrize(
    ("usage", "model", "drawn"),
    [
        (chat_usage(1000, 0), GPT, {"fresh": 100}),
        (chat_usage(1000, 250), GPT, {"read": 25, "fresh": 75}),
        (chat_usage(1000, 600, cache_write_tokens=300), GPT_EXPLICIT, {"read": 60, "written": 30, "fresh": 10}),
        (chat_usage(1000, 600), GPT_EXPLICIT, {"read": 60, "unmeasured": 40}),
        (chat_usage(1000, None), GPT, {"unmeasured": 100}),
        (None, GPT, {"unmeasured": 100}),
    ],
)
def test_a_prompt_shows_what_was_measured_and_nothing_else(telemetry, usage, model, drawn):
    chat(usage, model)
    (prompt,) = with_class(body_of(telemetry.recorder.report()), "prompt")
    assert spans(prompt) == drawn


def test_a_miss_leads_to_an_action_a_cause_and_a_picture(telemetry):
    miss_twice("support")
    report = telemetry.recorder.report()
    body, lost = body_of(report), dollars(report.lost_usd.value)
    (action,), (site,) = with_class(body, "action"), with_class(body, "site")
    assert all(part in text_of(action) for part in ("support", lost, report.misses[0].fix))
    assert "a month" not in text_of(action) and "per month are unknown" in text_of(section(body, "actions"))
    assert all(part in text_of(site) for part in ("system-changed", "2 calls", lost, "it broke here"))
    assert text_of(body).count(report.misses[0].fix) == 1
    assert {link.get("href")[1:] for link in body.iter("a")} <= {each.get("id") for each in body.iter()}


def test_names_stay_text_and_the_page_loads_nothing(telemetry, clock):
    with cachemeter.turn(injections=[cachemeter.fact(MARKUP, system="absent")]) as turn:
        miss_twice(MARKUP)
        clock.now += 100
        chat(chat_usage(), MARKUP)
    report = turn.report()
    report = replace(report, releases=(Release(MARKUP, MARKUP, clock.now, 1, *[report.hit_rate] * 2, False, Known(1)),))
    body, page = body_of(report), report.to_html()
    assert all(MARKUP in text_of(section(body, name)) for name in ("actions", "time", "sites", "coverage"))
    assert not re.search(r"<script|https?:|url\(|@import|src=| style=", page)
    digest = base64.b64encode(hashlib.sha256(re.search("<style>(.*)</style>", page, re.DOTALL)[1].encode()).digest())
    assert f"default-src 'none'; style-src 'sha256-{digest.decode()}'" in html.unescape(page)


def test_the_bill_by_a_tag_lists_the_costliest_and_sums_the_rest(telemetry, tmp_path):
    telemetry.instrument(record=tmp_path)
    for number in range(1, 24):
        with cachemeter.turn(tags={"tenant": f"<{number}>"}):
            chat(chat_usage(1000 * number, 0))
    report = cachemeter.read_report(tmp_path, by="tenant")
    for text in str(report), text_of(section(body_of(report), "by")):
        assert re.findall(r"<(\d+)>", text) == [str(number) for number in range(23, 3, -1)]
        assert "The bill by tenant" in text and "3 more" in text and dollars(report.by.unlisted.total_usd.value) in text


def test_a_notebook_gets_the_page_in_a_frame_and_a_short_repr(telemetry):
    miss_twice(MARKUP)
    report = telemetry.recorder.report()
    frame = ElementTree.fromstring(report._repr_html_())
    assert (frame.tag, frame.get("sandbox"), list(frame)) == ("iframe", "", [])
    assert "<style>" in frame.get("srcdoc") and report.misses[0].fix in frame.get("srcdoc")
    assert len(repr(report).splitlines()) <= 4 and dollars(report.lost_usd.value) in repr(report)


def test_only_a_page_imports_the_template_engine():
    script = """
        import sys, cachemeter, cachemeter.cli.report
        report = cachemeter.instrument().report()
        str(report), repr(report), report.to_json()
        assert "jinja2" not in sys.modules
        report.to_html()
        assert "jinja2" in sys.modules
    """
    done = run_python(script)
    assert done.returncode == 0, done.stderr


def test_the_page_stays_small_however_much_there_is_to_show(telemetry):
    miss_twice("support")
    one = telemetry.recorder.report()
    names, (picture,) = [f"{number}{MARKUP * 4}" for number in range(300)], one.pictures
    calls = (Call(0, 10**6, 4 * 10**5, 3 * 10**5, 3 * 10**5, 1.5, "system-changed"),) * 40
    report = replace(
        one,
        sites=tuple(one.sites[0]._replace(site=name) for name in names),
        misses=tuple(one.misses[0]._replace(site=name, fix=fix) for name in names for fix in "abcd"),
        pictures=tuple(picture._replace(site=name, conversation=calls) for name in names),
    )
    page = report.to_html()
    assert len(page.encode()) < 2_000_000
    assert page.count('class="conversation"') >= 10 and "The JSON report has the other 50" in page


def test_unmeasured_calls_show_no_figure(telemetry):
    chat(None)
    report = telemetry.recorder.report()
    for shown in str(report), text_of(body_of(report)):
        assert "no-usage" in shown
        assert not re.search(r"[$%]|\b0 input|(read|written|fresh) 0", shown)


def test_no_calls_is_not_a_rate_of_zero(telemetry):
    report = telemetry.recorder.report()
    for shown in str(report), text_of(body_of(report)):
        assert "hit rate is unknown" in shown and "0" not in shown


def test_the_page_says_when_it_has_only_the_latest_calls(telemetry):
    chat(chat_usage())
    report = telemetry.recorder.report()
    assert "Every call" in report.to_html()
    assert "The latest 50 calls" in replace(report, total_calls=5000, rows=report.rows * 1000).to_html()


def test_text_wraps_and_loses_nothing(telemetry):
    miss_twice("ж" * 160)
    for number in range(12):
        with cachemeter.turn(f"site-{number}"):
            chat(None)
    text = str(telemetry.recorder.report())
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("ж") == 2 * 160
    assert "and 3 more" in text


@pytest.mark.parametrize(
    ("show", "value", "shown"),
    [
        (percent, 0.0, "0.0%"),
        (percent, 0.0002, "<0.1%"),
        (percent, 0.9998, ">99.9%"),
        (dollars, 0.0, "$0"),
        (dollars, 0.00001, "<$0.0001"),
        (dollars, -0.0123, "-$0.0123"),
        (dollars, 1234.5, "$1,234.50"),
    ],
)
def test_rounding_invents_no_zero(show, value, shown):
    assert show(value) == shown
