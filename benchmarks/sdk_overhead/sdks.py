"""How to make one call through each real SDK. Each is imported on use."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.sdk_overhead import formats
from benchmarks.sdk_overhead.transports import Line
from benchmarks.sdk_overhead.workloads import Ask
from cachemeter.simulator.reply import Reply, json_reply

Prepare = Callable[[Ask], Callable[[], Any]]
"""Spells a request, which is not timed, and returns what sends it."""

_CLAUDE, _BEDROCK_CLAUDE = "claude-sonnet-4-6", "us.anthropic.claude-sonnet-4-6"


async def _anthropic(line: Line, is_async: bool) -> Prepare:
    import anthropic
    import httpx2

    make = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
    messages = make(api_key="dummy", http_client=line.http_client(httpx2, is_async)).messages

    def send(**request: Any) -> Any:  # looked up on each call, since a peer patches the method itself
        return messages.create(model=_CLAUDE, **request)

    return lambda ask: partial(send, stream=ask.stream, **formats.messages_request(ask))


async def _openai(line: Line, is_async: bool) -> Prepare:
    import httpx2
    import openai

    make = openai.AsyncOpenAI if is_async else openai.OpenAI
    completions = make(api_key="dummy", http_client=line.http_client(httpx2, is_async)).chat.completions

    def send(**request: Any) -> Any:
        return completions.create(model="gpt-5.6-sol", **request)

    return lambda ask: partial(send, **formats.chat_request(ask))


async def _converse(line: Line, is_async: bool) -> Prepare:
    client = await line.aws_client("bedrock-runtime", is_async)
    return lambda ask: partial(
        client.converse_stream if ask.stream else client.converse,
        modelId=_BEDROCK_CLAUDE,
        **formats.converse_request(ask),
    )


async def _invoke(line: Line, is_async: bool) -> Prepare:
    client = await line.aws_client("bedrock-runtime", is_async)
    return lambda ask: partial(
        client.invoke_model_with_response_stream if ask.stream else client.invoke_model,
        modelId=_BEDROCK_CLAUDE,
        body=json.dumps({"anthropic_version": "bedrock-2023-05-31", **formats.messages_request(ask)}),
    )


async def _dynamodb(line: Line, is_async: bool) -> Prepare:
    client = await line.aws_client("dynamodb", is_async)
    return lambda _: partial(client.get_item, TableName="orders", Key={"id": {"S": "1"}})


def _gemini_client(line: Line, is_async: bool) -> Any:
    import httpx2
    from google import genai

    options = {"httpx_async_client" if is_async else "httpx_client": line.http_client(httpx2, is_async)}
    return genai.Client(api_key="dummy", vertexai=False, http_options=options)


async def _gemini(line: Line, is_async: bool) -> Prepare:
    client = _gemini_client(line, is_async)

    def send(stream: bool, **request: Any) -> Any:
        models = (client.aio if is_async else client).models
        return (models.generate_content_stream if stream else models.generate_content)(**request)

    return lambda ask: partial(send, ask.stream, model="gemini-2.5-flash", **formats.gemini_request(ask))


async def _gemini_http(line: Line, is_async: bool) -> Prepare:
    client = _gemini_client(line, is_async)

    def prepare(ask: Ask) -> Callable[[], Any]:
        method = "async_" * is_async + ("request_streamed" if ask.stream else "request")
        path = "models/gemini-2.5-flash:" + ("streamGenerateContent?alt=sse" if ask.stream else "generateContent")
        return partial(getattr(client._api_client, method), "post", path, formats.gemini_body(ask))

    return prepare


def _litellm_handler(line: Line, is_async: bool) -> Any:
    import httpx
    import litellm
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler, HTTPHandler

    litellm.telemetry = False
    handler = AsyncHTTPHandler() if is_async else HTTPHandler()
    handler.client = line.http_client(httpx, is_async)
    return handler


async def _litellm(line: Line, is_async: bool) -> Prepare:
    import litellm

    handler = _litellm_handler(line, is_async)

    def send(**request: Any) -> Any:
        complete = litellm.acompletion if is_async else litellm.completion
        return complete(model=f"anthropic/{_CLAUDE}", api_key="dummy", client=handler, **request)

    return lambda ask: partial(send, **formats.chat_request(ask))


async def _litellm_http(line: Line, is_async: bool) -> Prepare:
    handler, url = _litellm_handler(line, is_async), "https://api.anthropic.com/v1/messages"

    def send(data: str, stream: bool) -> Any:
        response = handler.post(url, data, stream=stream)
        return response.iter_text() if stream else None

    async def send_async(data: str, stream: bool) -> Any:
        response = await handler.post(url, data, stream=stream)
        return response.aiter_text() if stream else None

    def prepare(ask: Ask) -> Callable[[], Any]:
        data = json.dumps({"model": _CLAUDE, "stream": ask.stream, **formats.messages_request(ask)})
        return partial(send_async if is_async else send, data, ask.stream)

    return prepare


class Sdk(NamedTuple):
    connect: Callable[[Line, bool], Awaitable[Prepare]]
    reply: Callable[[Ask], Reply]
    packages: tuple[str, ...]
    peer: str | None
    """The name of another instrumentation's `opentelemetry_instrumentor` entry point."""
    takes_markers: bool = True
    is_metered: bool = True


_AWS = ("botocore", "aiobotocore")
SDKS = {
    "anthropic": Sdk(_anthropic, formats.messages_reply, ("anthropic",), "anthropic"),
    "openai": Sdk(_openai, formats.chat_reply, ("openai",), "openai"),
    "converse": Sdk(_converse, formats.converse_reply, _AWS, "bedrock"),
    "invoke": Sdk(_invoke, formats.invoke_reply, _AWS, "bedrock"),
    "gemini": Sdk(_gemini, formats.gemini_reply, ("google.genai",), "google_genai", takes_markers=False),
    "litellm": Sdk(_litellm, formats.messages_reply, ("litellm",), "litellm"),
    # These two SDKs take so long that their jitter hides our share. Here only the layer that we patch is called.
    "gemini-http": Sdk(_gemini_http, formats.gemini_reply, ("google.genai",), None, takes_markers=False),
    "litellm-http": Sdk(_litellm_http, formats.messages_reply, ("litellm",), None),
    "dynamodb": Sdk(_dynamodb, lambda _: json_reply({}), _AWS, None, takes_markers=False, is_metered=False),
}
