"""Test calls through each real SDK, answered inside this process. Each returns how many calls it made."""

import asyncio
import importlib
import io
from collections.abc import Callable, Iterator
from typing import Any

from ..simulator import Reply, SimulatedProvider

_CLAUDE, _GPT, _GEMINI = "claude-sonnet-4-6", "gpt-4.1", "gemini-2.5-flash"
_HELLO = [{"role": "user", "content": "Hello"}]
_INTERACTION = {"id": "1", "status": "completed", "usage": {"total_input_tokens": 2, "total_cached_tokens": 0}}
# Reserved never to resolve, though no request leaves the process anyway.
_URL = "https://provider.invalid"


def _module(name: str) -> Any:
    return importlib.import_module(name)


def _http_client(user: Any, *, is_async: bool = False) -> Any:
    """A client of whichever of httpx2 and httpx the module `user` is built on."""
    http = getattr(user, "httpx2", None) or user.httpx

    def answer(request: Any) -> Any:
        if request.url.path.endswith("/interactions"):
            return http.Response(200, json=_INTERACTION)
        reply = SimulatedProvider().handle(str(request.url), request.content)
        return http.Response(reply.status, headers=dict(reply.headers), content=reply.body)

    return (http.AsyncClient if is_async else http.Client)(transport=http.MockTransport(answer), trust_env=False)


def _stainless(package: str, name: str, create: Callable[[Any], Any], request: Any, streamed: Any) -> int:
    sdk, base = _module(package), _module(f"{package}._base_client")
    client = getattr(sdk, name)(api_key="dummy", base_url=_URL, http_client=_http_client(base))
    create(client)(**request)
    list(create(client)(**request, **streamed, stream=True))
    client = getattr(sdk, f"Async{name}")(api_key="dummy", base_url=_URL, http_client=_http_client(base, is_async=True))
    asyncio.run(create(client)(**request))
    return 3


def anthropic() -> int:
    request = {"model": _CLAUDE, "max_tokens": 9, "messages": _HELLO}
    return _stainless("anthropic", "Anthropic", lambda client: client.messages.create, request, {})


def openai() -> int:
    request, streamed = {"model": _GPT, "messages": _HELLO}, {"stream_options": {"include_usage": True}}
    return _stainless("openai", "OpenAI", lambda client: client.chat.completions.create, request, streamed)


class _AwsBody(io.BytesIO):
    def stream(self) -> Iterator[bytes]:
        yield self.getvalue()


class _AsyncAwsBody:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self.raw_headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()]

    async def read(self) -> bytes:
        return self._reply.body


def _bedrock(package: str, respond: Callable[[str, Reply], Any]) -> Any:
    """`None` when this version predates Converse."""
    session = _module(f"{package}.session").get_session()
    loader = session.get_component("data_loader")
    known = "bedrock-runtime" in loader.list_available_services("service-2")
    if not known or "Converse" not in loader.load_service_model("bedrock-runtime", "service-2")["operations"]:
        return None

    def answer(request: Any, **_: Any) -> Any:
        return respond(request.url, SimulatedProvider().handle(request.url, request.body))

    session.register("before-send", answer)
    # Given keys and a mode, botocore has nothing to ask the instance metadata service.
    config = _module("botocore.config").Config(defaults_mode="legacy")
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    return session.create_client("bedrock-runtime", "us-east-1", endpoint_url=_URL, config=config, **keys)


def _converse(client: Any) -> Any:
    return client.converse(modelId=f"anthropic.{_CLAUDE}", messages=[{"role": "user", "content": [{"text": "Hello"}]}])


def botocore() -> int:
    response = _module("botocore.awsrequest").AWSResponse
    client = _bedrock("botocore", lambda url, reply: response(url, reply.status, reply.headers, _AwsBody(reply.body)))
    return int(bool(client and _converse(client)))


def aiobotocore() -> int:
    response = _module("aiobotocore.awsrequest").AioAWSResponse
    opening = _bedrock(
        "aiobotocore", lambda url, reply: response(url, reply.status, reply.headers, _AsyncAwsBody(reply))
    )

    async def converse() -> Any:
        async with opening as client:
            return await _converse(client)

    return int(bool(opening and asyncio.run(converse())))


def _gemini() -> Any:
    options = {"base_url": _URL, "httpx_client": _http_client(_module("google.genai._api_client"))}
    return _module("google.genai").Client(vertexai=False, api_key="dummy", http_options=options)


def google_genai() -> int:
    client = _gemini()
    client.models.generate_content(model=_GEMINI, contents="Hello")
    list(client.models.generate_content_stream(model=_GEMINI, contents="Hello"))
    return 2


def google_interactions() -> int:
    client = _gemini()
    return int(hasattr(client, "interactions") and bool(client.interactions.create(model=_GEMINI, input="Hello")))


def litellm() -> int:
    handlers = _module("litellm.llms.custom_httpx.http_handler")
    client = handlers.HTTPHandler(client=_http_client(handlers))
    _module("litellm").completion(f"anthropic/{_CLAUDE}", _HELLO, api_key="dummy", api_base=_URL, client=client)
    return 1
