"""What is particular to each format."""

import gzip
import json
import os

import pytest

from cachemeter import Price, read_report
from cachemeter.cli import main
from tests.logs import support as logs
from tests.logs.support import batch, causes, chat, figures, gaps, genai_span, genai_usage, save, sent, span, totals
from tests.support import CLAUDE, GPT, chat_events, chat_usage, claude_usage, completion, message_events, sse

CHAT_URL = "https://api.openai.com/v1/chat/completions"
CONVERSE_URL = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/global.anthropic.{CLAUDE}/converse"


def groups(report):
    return {row.name: row.calls for row in report.by.rows}


def test_openinference_that_lost_its_counts_to_the_limit_on_attributes(report_of):
    def overflowed(call):
        kept = {"input.value": json.dumps(call.request), "output.value": json.dumps(call.response)}
        return batch(span("openinference.instrumentation.anthropic", call.time, kept, droppedAttributesCount=190))

    calls = chat(clock=True)
    report = report_of(map(overflowed, calls))
    assert (figures(report), causes(report)) == (totals(calls), {"system-changed"})


def test_vercel_before_version_6_leaves_cached_tokens_out_of_input(report_of):
    counts = {"anthropic": {"cacheCreationInputTokens": 100, "cacheReadInputTokens": 800}}
    attributes = {"ai.operationId": "ai.streamText.doStream", "ai.model.id": CLAUDE, "ai.usage.promptTokens": 5}
    attributes |= {"ai.model.provider": "anthropic.messages", "ai.response.providerMetadata": json.dumps(counts)}
    assert figures(report_of([batch(span("ai", 1.8e9, attributes))])) == (1, 905, 800, 100)


def test_content_in_a_log_event_joins_its_span(report_of):
    def span_and_event(call):
        own = span(logs.OFFICIAL, call.time, genai_usage(call))
        event = {"eventName": "gen_ai.client.inference.operation.details", "timeUnixNano": own["endTimeUnixNano"]}
        event |= {"traceId": own["traceId"], "spanId": own["spanId"]}
        event["attributes"] = logs.pairs(genai_usage(call) | logs.genai_prompt(call))
        return batch(own), {"resourceLogs": [{"scopeLogs": [{"scope": {"name": "genai"}, "logRecords": [event]}]}]}

    report = report_of(entry for call in chat(clock=True) for entry in span_and_event(call))
    assert (report.total_calls, causes(report)) == (4, {"system-changed"})


def test_span_ids_that_come_again_in_each_run_of_a_seeded_program(report_of):
    ids = {"traceId": "1" * 32, "spanId": "2" * 16}
    assert report_of(batch(genai_span(call) | ids) for call in chat()).total_calls == 4


def test_a_compaction_is_billed_too(report_of):
    (call,) = chat(1)
    report = report_of([batch(genai_span(call, more={"anthropic.usage.compaction.input_tokens": 90_000}))])
    assert (report.input_tokens.value, report.spent_usd.is_known) == (call.counts[0] + 90_000, False)


def test_sites_and_tags(report_of):
    first, second, third = chat(3)
    root = span("app", first.time, {"session.id": "s1"}, name="POST /chat")
    entries = [
        batch(genai_span(first, root), root),
        logs.litellm_payload(second, session_id="s1", request_tags=["tenant: a"]),
        logs.bedrock_entry(third, requestMetadata={"tenant": "a", "conversation": "s2"}),
    ]
    assert [row.site for row in report_of(entries).rows] == ["POST /chat", "shop", "shop"]
    assert groups(report_of(entries, by="conversation")) == {"s1": 2, "s2": 1}
    assert groups(report_of(entries, by="tenant"))["a"] == 2


def test_litellms_response_cache_failures_and_other_calls(report_of):
    first, second, third, fourth = chat()
    zeros = {"usage_object": {"prompt_tokens": 0, "prompt_tokens_details": {"cached_tokens": 0}}}
    report = report_of([
        logs.litellm_payload(first),
        logs.litellm_payload(second, cache_hit=True),
        logs.litellm_payload(third, status="failure", metadata=zeros, prompt_tokens=0),
        logs.litellm_payload(fourth, call_type="aembedding"),
    ])  # fmt: skip
    assert (report.total_calls, report.failed_calls, report.not_counted) == (2, 1, (("replayed", 1),))
    assert report.spent_usd.value == report_of([logs.plain_entry(first)]).spent_usd.value


def test_litellms_spend_logs(report_of):
    def row(call):
        payload = logs.litellm_payload(call, cache_hit="False", messages="{}", startTime=logs.iso(call.time)[:-1])
        payload["proxy_server_request"] = json.dumps(
            {"model": "alias", "messages": logs.litellm_payload(call)["messages"]}
        )
        return payload | {"request_id": payload.pop("id"), "metadata": json.dumps(payload["metadata"])}

    calls = chat(clock=True)
    report = report_of([{"data": list(map(row, calls)), "total": 4}])
    assert (figures(report), causes(report), report.rows[0].time) == (totals(calls), {"system-changed"}, calls[0].time)


def test_a_router_that_spreads_a_conversation_over_deployments(report_of):
    calls = [next(sent([request]))._replace(time=1.8e9 + 5 * at) for at, request in enumerate(logs.conversation())]
    assert causes(report_of(logs.litellm_payload(call, model_id=str(call.time)) for call in calls)) == {
        "account-changed"
    }


def converse_entries(images=False):
    def request(number):
        turns = [
            {"role": ("user", "assistant")[at % 2], "content": [{"text": f"Turn {at}"}]} for at in range(2 * number + 1)
        ]
        return {"system": [{"text": logs.RULES}], "messages": turns}

    for call in sent(map(request, range(4)), CONVERSE_URL):
        if images:
            copy = {"s3Uri": f"s3://logs/data/{call.time}_input_0.png"}
            call.request["messages"][0]["content"].insert(0, {"image": {"format": "png", "source": copy}})
        usage = call.response["usage"]
        counts = {
            "inputTokenCount": usage["inputTokens"],
            "cacheReadInputTokenCount": 0,
            "cacheWriteInputTokenCount": 0,
        }
        arn = f"arn:aws:bedrock:us-east-1:111122223333:inference-profile/global.anthropic.{CLAUDE}"
        yield logs.bedrock_entry(
            chat(1)[0]._replace(time=call.time),
            operation="ConverseStream",
            input={"inputBodyJson": call.request, **counts},
            output={},
            **({"modelId": arn} if call.time % 20 else {}),
        )


def test_bedrocks_counts_beside_the_body_and_a_model_under_two_names(report_of):
    report = report_of(converse_entries())
    assert (report.priced_calls, causes(report)) == (4, {"not-marked"})
    assert {row.model for row in report.rows} == {f"global.anthropic.{CLAUDE}"}


def test_bedrocks_copies_of_an_image_are_no_change(report_of):
    report = report_of(converse_entries(images=True))
    assert causes(report) == set() and "media-dropped" in gaps(report)


def test_bedrocks_streams_errors_and_embeddings(report_of):
    (call,) = chat(1)
    report = report_of([
        logs.bedrock_entry(call, output={"outputBodyJson": message_events(claude_usage())}),
        logs.bedrock_entry(call, errorCode="ThrottlingException", input={}, output={}),
        logs.bedrock_entry(call, modelId="amazon.titan-embed-text-v2:0", input={"inputTokenCount": 7}, output={}),
    ])  # fmt: skip
    assert (figures(report), report.failed_calls) == ((2, 1000, 800, 100), 1)


@pytest.mark.parametrize("only_the_log", [False, True])
def test_a_bucket_with_large_bodies_beside_the_log(tmp_path, only_the_log):
    hour, calls = tmp_path / "AWSLogs/111122223333/BedrockModelInvocationLogs/us-east-1/2027/01/02/14", chat(clock=True)
    (hour / "data").mkdir(parents=True)
    entries = list(map(logs.bedrock_entry, calls))
    for entry, side in ((entry, side) for entry in entries for side in ("input", "output")):
        name = f"data/{entry['requestId']}_{side}.json.gz"
        (hour / name).write_bytes(gzip.compress(json.dumps(entry[side].pop(f"{side}BodyJson")).encode()))
        entry[side][f"{side}BodyS3Path"] = f"s3://bucket/prefix/{name}"
    (log := hour / "20270102T140000Z_a.json.gz").write_bytes(
        gzip.compress("\n".join(map(json.dumps, entries)).encode())
    )
    (hour.parent / "amazon-bedrock-logs-permission-check").write_text("Permission check")
    report = read_report(log if only_the_log else tmp_path)
    assert (figures(report), causes(report), report.skipped) == (totals(calls), {"system-changed"}, ())


@pytest.mark.parametrize(
    "export",
    [
        lambda texts: json.dumps(
            {"events": [{"timestamp": 1, "message": text} for text in texts], "nextToken": "a"}, indent=4
        ),
        lambda texts: "".join(f"2027-01-02T14:00:00.000Z {text}\n" for text in texts),
        lambda texts: "".join(
            json.dumps({"messageType": "DATA_MESSAGE", "logEvents": [{"message": text}]}) for text in texts
        ),
        lambda texts: json.dumps(
            {"results": [[{"field": "@ptr", "value": "a"}, {"field": "@message", "value": text}] for text in texts]}
        ),
        lambda texts: json.dumps(
            [{"@timestamp": "2027-01-02", "@message": json.loads(text)} for text in texts], indent=2
        ),
    ],
    ids=["cli", "to-s3", "firehose", "insights-cli", "insights-console"],
)
def test_cloudwatchs_exports(tmp_path, export):
    calls = chat()
    (tmp_path / "export").write_text(export([json.dumps(logs.bedrock_entry(call)) for call in calls]))
    report = read_report(tmp_path)
    assert (figures(report), report.skipped) == (totals(calls), ())


def questions(clock=False, seed=""):
    first_turns = [next(logs.conversation(1, seed=seed)) for _ in range(4)]
    for at, request in enumerate(first_turns):
        request["messages"] = [{"role": "user", "content": f"Question {at}"}]
        request["system"][0]["text"] = f"It is 10:00:0{at}.\n" * clock + request["system"][0]["text"]
    return first_turns


def test_a_batch_is_priced_at_half_and_joins_its_input(tmp_path, report_of):
    calls = list(sent(questions(clock=True)))
    results = save(tmp_path / "batch/results.jsonl", map(logs.batch_result, reversed(calls)))
    alone, direct = read_report(results), report_of(map(logs.plain_entry, calls))
    assert alone.spent_usd.value == pytest.approx(direct.spent_usd.value / 2)
    assert "input file" in gaps(alone)["prompt-not-seen"].advice
    save(tmp_path / "batch/requests.json", [{"requests": list(map(logs.batch_input, calls))}])
    os.utime(save(tmp_path / "batch/results copy.jsonl", map(logs.batch_result, calls)), (1.7e9, 1.7e9))
    report = read_report(tmp_path / "batch")
    assert (figures(report), causes(report)) == (totals(calls), {"system-changed"})


def test_a_batch_of_an_older_claude_is_at_half_too(report_of):
    (call,) = sent([questions()[0] | {"model": "claude-sonnet-4-20250514"}])
    direct = report_of([logs.plain_entry(call)]).spent_usd.value
    assert report_of([logs.batch_result(call)]).spent_usd.value == pytest.approx(direct / 2)


def test_a_batch_never_shows_expiry_or_an_unexplained_miss(tmp_path):
    calls = list(sent(questions(), gap=600))
    report = read_report(
        save(tmp_path / "all", [form(c) for c in calls for form in (logs.batch_input, logs.batch_result)])
    )
    assert (causes(report), report.lost_usd.is_known) == (set(), False)
    assert not any(row.saved_usd.is_known for row in report.forecasts)


@pytest.mark.parametrize(("inputs", "with_prompt"), [(("monday_input", "tuesday_input"), 8), (("one", "two"), 0)])
def test_batches_that_use_the_same_ids(tmp_path, inputs, with_prompt):
    for name, day in zip(inputs, ("monday", "tuesday"), strict=True):
        calls = list(sent(questions(seed=day)))
        save(tmp_path / f"{name}.jsonl", map(logs.batch_input, calls))
        save(tmp_path / f"{day}-results.jsonl", map(logs.batch_result, calls))
    report = read_report(tmp_path)
    assert (report.total_calls, report.sources[0].calls_with_prompt) == (8, with_prompt)


def test_an_openai_batch(report_of):
    def body(at):
        return {
            "model": GPT,
            "messages": [
                {"role": "system", "content": f"It is 10:00:0{at}.\n{logs.RULES}"},
                {"role": "user", "content": "Hi"},
            ],
        }

    calls = dict(enumerate(sent(map(body, range(4)), CHAT_URL)))
    entries = [{"custom_id": at, "url": "/v1/chat/completions", "body": call.request} for at, call in calls.items()]
    entries += [
        {"custom_id": at, "response": {"status_code": 200, "body": call.response}, "error": None}
        for at, call in calls.items()
    ]
    entries.append({"custom_id": 8, "response": {"status_code": 400, "body": {"error": {"message": "No."}}}})
    entries.append({"custom_id": 9, "response": None, "error": {"code": "batch_expired"}})
    report, direct = report_of(entries), report_of(map(logs.plain_entry, calls.values()))
    assert (report.total_calls, report.failed_calls, causes(report)) == (5, 1, {"system-changed"})
    assert report.spent_usd.value == pytest.approx(direct.spent_usd.value / 2)


def test_a_bedrock_batch(report_of):
    calls = list(sent(questions(clock=True)))
    bodies = [logs.bedrock_entry(call)["input"]["inputBodyJson"] for call in calls]
    inputs = [{"recordId": f"r{at}", "modelInput": body} for at, body in enumerate(bodies)]
    report = report_of(
        [*inputs, *(each | {"modelOutput": call.response} for each, call in zip(inputs, calls, strict=True))]
    )
    assert (figures(report), causes(report)) == (totals(calls), {"system-changed"})


@pytest.mark.parametrize(
    ("url", "response"),
    [
        (CHAT_URL, completion(chat_usage())),
        (CHAT_URL, json.dumps(completion(chat_usage()))),
        (CHAT_URL, chat_events(chat_usage())),
        (CHAT_URL, b"".join(sse(*chat_events(chat_usage()))).decode() + "data: [DONE]\n\n"),
        ("/a/gateways/own/path", completion(chat_usage())),
        (
            "https://x.test/v1beta/models/gemini-2.5-flash:generateContent?key=SECRET",
            {"usageMetadata": {"promptTokenCount": 1000, "cachedContentTokenCount": 800}},
        ),
    ],
)
def test_a_plain_logs_responses(report_of, url, response):
    report = report_of([{"time": "2027-01-02T14:00:00Z", "url": url, "response": response}])
    assert (figures(report), report.priced_calls) == ((1, 1000, 800, None), 1)
    assert "SECRET" not in report.to_json()


@pytest.mark.parametrize(
    "time",
    [1798898400, 1798898400000, "1798898400.0", 1798898400 * 10**9, "2027-01-02 14:00:00", "2027-01-02T15:00:00+01:00"],
)
def test_a_plain_logs_times(report_of, time):
    assert report_of([logs.plain_entry(chat(1)[0], time=time)]).rows[0].time == 1798898400


def test_a_plain_logs_other_requests(report_of):
    (call,) = chat(1)
    report = report_of([
        logs.plain_entry(call, status=529, response="Overloaded"),
        logs.plain_entry(call, url=f"{call.url}/count_tokens", response={"input_tokens": 9}),
        logs.plain_entry(call, url=f"{call.url}/batches", response={"id": "msgbatch_1"}),
        logs.plain_entry(call, url="https://llm.test/v2/chat", response={"usage": {"tokens": 9}}),
        logs.plain_entry(call, request={"model": CLAUDE}),
    ])  # fmt: skip
    assert (report.total_calls, report.failed_calls, report.skipped) == (2, 1, ())
    assert (dict(report.not_counted), gaps(report)["prompt-not-seen"].calls) == ({"batch": 1, "other-route": 1}, 1)


def test_a_log_with_no_calls_says_so(tmp_path, capsys):
    assert main(["report", str(save(tmp_path / "log", map(logs.batch_input, chat(1))))]) == 0
    assert "result file" in capsys.readouterr().err


def test_prices_aliases_and_capabilities_for_logs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    entry = {"time": 1.8e9, "url": "http://llm.test/v1/chat/completions", "response": completion(chat_usage(), "ours")}
    log = save(tmp_path / "log", [entry])
    assert "--models" in gaps(read_report(log))["unknown-model"].advice
    assert read_report(log, aliases={"ours": GPT}).priced_calls == 1
    assert read_report(log, prices={"ours": Price(2, read=1)}).spent_usd.value == pytest.approx(0.0012)
    (tmp_path / "m.toml").write_text('[prices.ours]\ninput = 2\nread = 1\n[capabilities.ours]\nmode = "automatic"')
    assert main(["report", "--models", "m.toml", "log"]) == 0 and "$0.0012" in capsys.readouterr().out
    for text, complaint in (
        ("[price]", "'price'"),
        ("[prices.a]\ninput=1\nraed=1", "'raed'"),
        ("{", "line 1"),
        ("[prices.a]\ninput=-1", "zero or more"),
    ):
        (tmp_path / "m.toml").write_text(text)
        assert main(["report", "--models", "m.toml", "log"]) == 2 and complaint in capsys.readouterr().err
    assert main(["report", "--json", "log", "."]) == 2 and "would overwrite" in capsys.readouterr().err
