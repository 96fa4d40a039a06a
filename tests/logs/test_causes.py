"""Every format gives the simulator's totals, and names only causes that it can show."""

import random

import pytest

from cachemeter import read_report
from tests.logs import support as logs
from tests.logs.support import AS_SENT, RESHAPED, batch, causes, chat, figures, gaps, genai_span, save, sent, totals
from tests.records.support import worker
from tests.support import CLAUDE, MARK, SHARED, prose, simulated, text_block, tool

EVERY_FORM = pytest.mark.parametrize("form", AS_SENT + RESHAPED)
FOUR_RECORDED_CALLS = (4, 5830, 3812, 2008)


@pytest.mark.skipif(not (SHARED / "logs").is_dir(), reason="the sample logs are not in this checkout")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(
            (f"otlp/{name}.jsonl", FOUR_RECORDED_CALLS)
            for name in ("anthropic-sdk", "genai-official", "openinference", "vercel-ai-legacy")
        ),
        ("otlp", FOUR_RECORDED_CALLS),
        ("litellm", FOUR_RECORDED_CALLS),
        ("jaeger", (2, 3776, 1792, None)),
        ("bedrock", (8, 23072, 11496, 11496)),
    ],
)
def test_recorded_samples(name, expected):
    report = read_report(SHARED / "logs" / name)
    assert (figures(report), causes(report), report.skipped) == (expected, set(), ())


@EVERY_FORM
def test_healthy_calls_in_any_order_and_given_twice(report_of, form):
    calls = chat(6)
    entries = list(map(form, calls)) * 2
    random.Random(0).shuffle(entries)
    report = report_of(entries)
    assert (figures(report), causes(report), report.diagnosed_calls) == (totals(calls), set(), 5)
    assert [(source.calls, source.calls_with_prompt) for source in report.sources] == [(6, 6)]
    assert logs.RULES[:12] not in report.to_json() + report.to_html() + str(report)


@EVERY_FORM
def test_a_clock_in_the_system_prompt_is_named(report_of, form, tmp_path, clock):
    report = report_of(map(form, chat(clock=True)))
    client = simulated().client("anthropic")
    with worker(tmp_path / "records") as live:
        for request in logs.conversation(clock=True):
            client.messages.create(**request)
    expected = live.recorder.report()
    assert (causes(report), report.misses[0].tokens) == (
        {"system-changed"},
        pytest.approx(expected.misses[0].tokens, 0.02),
    )
    if "write-lifetime-unknown" not in gaps(report):
        assert report.lost_usd.value == pytest.approx(expected.lost_usd.value, 0.02)


@EVERY_FORM
@pytest.mark.parametrize("has_a_clock", [False, True])
def test_only_a_whole_request_shows_that_markers_are_missing(report_of, form, has_a_clock):
    report = report_of(map(form, chat(mark={}, clock=has_a_clock)))
    assert causes(report) == {"not-marked"} - ({"not-marked"} if form in RESHAPED else set()) | (
        {"system-changed"} if has_a_clock else set()
    )
    assert report.lost_usd.is_known == (form in AS_SENT)


@EVERY_FORM
def test_an_expired_entry_is_named(report_of, form):
    assert causes(report_of(map(form, chat(gap=600)))) == {"expired"}


@pytest.mark.parametrize("form", AS_SENT)
def test_forecasts_come_from_logs(report_of, form):
    report = report_of(map(form, chat(8, mark={})))
    (apply,) = (row for row in report.forecasts if row.change == "apply")
    with_markers = report_of(map(form, chat(8)))
    assert apply.saved_usd.value == pytest.approx(report.spent_usd.value - with_markers.spent_usd.value, 0.25)


def test_a_change_that_the_span_leaves_out_has_no_cause_and_no_known_loss(report_of):
    requests = [request | {"tools": [tool(f"tool{at}")]} for at, request in enumerate(logs.conversation())]
    calls = list(sent(requests))
    assert causes(report_of(map(logs.plain_entry, calls))) == {"tools-changed"}
    report = report_of(map(logs.sdk_spans, calls))
    assert (causes(report), report.lost_usd.is_known) == (set(), False)


def test_images_without_their_data_do_not_look_repeated(report_of):
    def request(number):
        image = {"type": "image", "source": {"type": "url", "url": f"https://shop.test/{number}.png"}}
        content = [image, text_block(logs.RULES, **MARK)]
        return {
            "model": CLAUDE,
            "max_tokens": 9,
            "system": [text_block("Be brief.")],
            "messages": [{"role": "user", "content": content}],
        }

    report = report_of(map(logs.sdk_spans, sent(map(request, range(4)), gap=600)))
    assert (causes(report), report.lost_usd.is_known) == (set(), False)
    assert not any(row.saved_usd.is_known for row in report.forecasts)


def _oldest_messages_cut(call):
    shortened = call._replace(request=call.request | {"messages": call.request["messages"][-3:]})
    return batch(genai_span(shortened, more={"anthropic.content.truncated": True}))


def _json_cut(call):
    return batch(genai_span(call, more={key: text[:300] for key, text in logs.genai_prompt(call).items()}))


def _spend_log_cut(call):
    messages = [{"role": "user", "content": "Rules... (litellm_truncated skipped 9000 chars. See docs) ...end"}]
    return logs.litellm_payload(call, messages={}, proxy_server_request={"messages": messages})


@pytest.mark.parametrize(
    "form",
    [
        _oldest_messages_cut,
        _json_cut,
        _spend_log_cut,
        lambda call: logs.old_openllmetry_spans(call, droppedAttributesCount=3),
        lambda call: logs.litellm_payload(call, messages="[{'role': 'sys...truncated by litellm, this logger"),
        lambda call: logs.litellm_payload(call, messages=[{"role": "user", "content": "redacted-by-litellm"}]),
        lambda call: logs.bedrock_entry(call, input={"inputBodyS3Path": "s3://logs/data/absent_input.json.gz"}),
    ],
)
def test_a_cut_prompt_is_only_metered(report_of, form):
    calls = chat(clock=True)
    report = report_of(map(form, calls))
    assert (figures(report), report.misses, report.lost_usd.is_known) == (totals(calls), (), False)
    assert gaps(report)["prompt-cut"].calls == 4 and gaps(report)["prompt-cut"].advice


def test_texts_that_met_a_limit_on_length_show_a_change_and_never_a_repeat(report_of):
    def shortened(calls):
        return report_of(logs.old_openllmetry_spans(call, longest=4096) for call in calls)

    for calls, expected in (chat(clock=True), {"system-changed"}), (chat(gap=600), set()):
        report = shortened(calls)
        assert (causes(report), report.lost_usd.is_known, gaps(report)["prompt-cut"].calls) == (expected, False, 4)


def test_a_whole_text_of_a_round_length_is_not_taken_for_cut(report_of):
    requests = [each | {"system": [text_block(logs.RULES[:8000], **MARK)]} for each in logs.conversation()]
    assert causes(report_of(map(logs.old_openllmetry_spans, sent(requests, gap=600)))) == {"expired"}


def test_no_prompt_says_what_to_switch_on(report_of):
    report = report_of(batch(logs.span(logs.SDK, call.time, logs.genai_usage(call))) for call in chat())
    assert (report.measured_calls, report.sources[0].calls_with_prompt, report.lost_usd.is_known) == (4, 0, False)
    assert "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE" in str(report)
    assert "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE" in report.to_html()


@pytest.mark.parametrize("form", [logs.sdk_spans, logs.openinference_spans])
@pytest.mark.parametrize(("has_a_clock", "expected"), [(False, set()), (True, {"system-changed"})])
def test_calls_that_a_sampler_left_out_give_no_false_cause(report_of, form, has_a_clock, expected):
    assert causes(report_of(map(form, chat(40, gap=60, clock=has_a_clock)[::13]))) == expected


def test_traces_that_say_they_are_sampled_show_no_expiry_and_no_forecast(report_of):
    report = report_of(batch(genai_span(call, traceState="ot=th:c")) for call in chat(gap=600))
    assert (causes(report), gaps(report)["sampled"].calls) == (set(), 4)
    assert not any(row.saved_usd.is_known for row in report.forecasts)


@pytest.mark.parametrize("form", [logs.bedrock_entry, logs.plain_entry])
def test_calls_that_may_have_overlapped_are_not_unexplained(report_of, form):
    at_once = [chat(1)[0] for _ in range(3)]
    assert causes(report_of(map(form, at_once))) == set()
    assert causes(report_of(form(call._replace(time=call.time + 200 * at)) for at, call in enumerate(at_once))) == {
        "unexplained"
    }


def test_a_plain_log_with_end_times_shows_a_concurrent_write(report_of):
    calls = [chat(1)[0] for _ in range(3)]
    assert causes(report_of(logs.plain_entry(call, end=call.time + 2) for call in calls)) == {"concurrent-write"}


def test_a_conversation_that_moves_from_one_log_to_another_has_no_false_cause(report_of):
    forms = [logs.sdk_spans, logs.litellm_payload, logs.legacy_vercel_spans, logs.plain_entry] * 2
    calls = chat(8, clock=True)
    assert causes(report_of(form(call) for form, call in zip(forms, calls, strict=True))) <= {"system-changed"}


def test_markers_that_a_lower_layer_added_are_not_missed(report_of):
    calls = [call._replace(request=bare) for call, bare in zip(chat(gap=600), logs.conversation(mark={}), strict=True)]
    assert causes(report_of(map(logs.litellm_payload, calls))) == {"expired"}


@pytest.mark.parametrize(
    ("url", "expected"), [(logs.ANTHROPIC_URL, set()), ("https://gateway.test/v1/messages", {"system-changed"})]
)
def test_a_billing_header_is_no_part_of_the_prompt_on_anthropics_own_host(report_of, url, expected):
    def with_header(request, at):
        return request | {"system": [text_block(f"x-anthropic-billing-header: cch={prose(at, 8)}"), *request["system"]]}

    bare = list(logs.conversation())
    logged = [with_header(request, at) for at, request in enumerate(bare)]
    calls = sent(logged if expected else bare, url)
    report = report_of(logs.plain_entry(call, request=request) for call, request in zip(calls, logged, strict=True))
    assert (causes(report), report.diagnosed_calls) == (expected, 3)


def test_one_call_in_every_format_counts_once(tmp_path):
    calls = chat(clock=True)
    for form in AS_SENT + RESHAPED:
        save(tmp_path / f"{form.__name__}.jsonl", map(form, calls))
    report = read_report(tmp_path)
    assert (figures(report), causes(report)) == (totals(calls), {"system-changed"})


def test_our_own_spans_and_our_records_of_the_same_calls(tmp_path):
    client = simulated().client("anthropic")
    with worker(tmp_path / "records") as live:
        for request in logs.conversation(clock=True):
            client.messages.create(**request)
    expected = live.recorder.report()
    of_spans = read_report(save(tmp_path / "spans.json", [logs.otlp_batch(live.spans)]))
    assert (figures(of_spans), of_spans.sites[0].site) == (figures(expected), expected.sites[0].site)
    assert of_spans.spent_usd.value == pytest.approx(expected.spent_usd.value)
    assert read_report(tmp_path).rows == expected.rows


@pytest.mark.parametrize("form", [*AS_SENT, logs.official_spans, logs.legacy_vercel_spans])
@pytest.mark.parametrize("hide", [lambda _: "***", lambda text: text[:300]], ids=["masked", "cut"])
@pytest.mark.parametrize(("gap", "mark"), [(10, {}), (600, MARK)])
def test_prompts_that_look_alike_only_in_the_log_show_no_loss(report_of, form, hide, gap, mark):
    def request(system):
        messages = [{"role": "user", "content": [text_block("Why?")]}]
        return {"model": CLAUDE, "max_tokens": 9, "system": [text_block(system, **mark)], "messages": messages}

    systems = [logs.RULES[:300] + prose(number, 9000) for number in range(5)]
    calls = sent(map(request, systems), gap=gap)
    report = report_of(form(call._replace(request=request(hide(call.request["system"][0]["text"])))) for call in calls)
    assert not causes(report) and "prompt-cut" in gaps(report)
    assert not any(row.saved_usd.is_known and row.saved_usd.value for row in report.forecasts)


def test_spans_that_overlap_only_by_rounding_are_no_concurrent_write(report_of):
    calls = chat(clock=True, gap=1)
    assert causes(report_of(batch(genai_span(call, seconds=1.0005)) for call in calls)) == {"system-changed"}
