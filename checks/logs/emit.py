"""Sends the workloads through one real instrumentation, and saves what it exports: `emit EMITTER URL FOLDER`."""

import json
import os
import sys
import time
from pathlib import Path

import checks.frameworks.environment  # noqa: F401
from checks.logs import workloads
from checks.peers import peers
from tests.logs.support import otlp_batch
from tests.support import MARK, Telemetry, text_block

TOOL = {"name": "look_up", "description": "Finds an order."}


def anthropic_request(call, kind):
    mark, messages = {} if kind == "unmarked" else MARK, []
    for number, (question, result, answer) in enumerate(call["turns"]):
        use = {"type": "tool_use", "id": f"t{number}", "name": "look_up", "input": {"order": str(number)}}
        messages += [
            {"role": "user", "content": [text_block(question)]},
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"t{number}", "content": result}]},
            {"role": "assistant", "content": [text_block(answer)]},
        ]
    messages.append({"role": "user", "content": [text_block(call["question"], **mark)]})
    tools = [{**TOOL, "input_schema": workloads.SCHEMA}]
    return {"system": [text_block(call["system"], **mark)], "messages": messages, "tools": tools, "max_tokens": 99}


def chat_request(call, mark=None):
    def content(text):
        return [text_block(text, **mark)] if mark else text

    messages = [{"role": "system", "content": content(call["system"])}]
    for number, (question, result, answer) in enumerate(call["turns"]):
        function = {"name": "look_up", "arguments": json.dumps({"order": str(number)})}
        messages += [
            {"role": "user", "content": question},
            {"role": "assistant", "tool_calls": [{"id": f"t{number}", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": f"t{number}", "content": result},
            {"role": "assistant", "content": answer},
        ]
    messages.append({"role": "user", "content": content(call["question"])})
    return {"messages": messages, "tools": [{"type": "function", "function": {**TOOL, "parameters": workloads.SCHEMA}}]}


def through_sdks(emitter, url):
    import anthropic
    import openai

    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    telemetry = Telemetry()
    peers.set_global_provider(emitter, telemetry)
    if emitter in peers.PEERS:
        peers.enable(emitter, ["anthropic", "openai"])
    else:
        os.environ["ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"] = "content"
        import cachemeter

        cachemeter.instrument()
    claude, gpt = anthropic.Anthropic(base_url=url), openai.OpenAI(base_url=f"{url}/v1")

    def send(run, call):
        options = {"model": run["model"], **({"stream": True} if run["kind"] == "streamed" else {})}
        if run["api"] == "anthropic":
            return claude.messages.create(**options, **anthropic_request(call, run["kind"]))
        usage = {"stream_options": {"include_usage": True}} if "stream" in options else {}
        return gpt.chat.completions.create(**options, **usage, **chat_request(call))

    def exported():
        spans = telemetry.spans
        telemetry.exporter.clear()
        return [otlp_batch(spans)]

    return send, exported


def through_litellm(emitter, url):
    import asyncio

    import litellm
    from litellm.integrations.custom_logger import CustomLogger

    payloads, loop = [], asyncio.new_event_loop()

    class Logger(CustomLogger):
        async def async_log_success_event(self, kwargs, *_, **__):
            payloads.append(kwargs["standard_logging_object"])

    litellm.callbacks = [Logger()]

    async def send(run, call):
        is_claude, logged = run["api"] == "anthropic", len(payloads)
        options = {"model": f"{run['api']}/{run['model']}", "api_base": url if is_claude else f"{url}/v1"}
        options["stream"] = run["kind"] == "streamed"
        if emitter == "litellm-messages" and is_claude:
            response = await litellm.anthropic.messages.acreate(**options, **anthropic_request(call, run["kind"]))
        else:
            request = chat_request(call, MARK if is_claude and run["kind"] != "unmarked" else None)
            usage = {"stream_options": {"include_usage": True}} if options["stream"] else {}
            response = await litellm.acompletion(**options, **usage, **request)
        if options["stream"]:
            [chunk async for chunk in response]
        deadline = time.monotonic() + 30
        while len(payloads) == logged and time.monotonic() < deadline:  # It logs in a task of its own.
            await asyncio.sleep(0.01)

    return lambda *given: loop.run_until_complete(send(*given)), lambda: [payloads.pop(0) for _ in payloads[:]]


def main(emitter, url, folder):
    send, exported = (through_litellm if emitter.startswith("litellm") else through_sdks)(emitter, url)
    for run in workloads.plan():
        for call in run["calls"]:
            if (response := send(run, call)) and run["kind"] == "streamed":
                list(response)
        lines = (json.dumps(entry, default=str) + "\n" for entry in exported())
        Path(folder, f"{run['api']}-{run['kind']}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
