"""In-process stand-ins for the network, which answer with whatever reply is due."""

import io
from collections.abc import AsyncIterator, Iterator
from typing import Any

from cachemeter.simulator import Reply

CREDENTIALS = {"region_name": "us-east-1", "aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}


class Line:
    reply: Reply

    def http_client(self, http: Any, is_async: bool) -> Any:
        async def pulled(chunks: list[bytes]) -> AsyncIterator[bytes]:
            for chunk in chunks:
                yield chunk

        def respond(_: Any) -> Any:
            chunks = self.reply.chunks
            return http.Response(200, headers=self.reply.headers, content=pulled(chunks) if is_async else iter(chunks))

        return (http.AsyncClient if is_async else http.Client)(transport=http.MockTransport(respond), trust_env=False)

    async def aws_client(self, service: str, is_async: bool) -> Any:
        if is_async:
            from aiobotocore.awsrequest import AioAWSResponse as Response
            from aiobotocore.session import get_session
        else:
            from botocore.awsrequest import AWSResponse as Response
            from botocore.session import get_session

        def respond(request: Any, **_: object) -> Any:
            return Response(request.url, 200, self.reply.headers, (_AsyncBody if is_async else _Body)(self.reply))

        client = get_session().create_client(service, **CREDENTIALS)
        client = await client.__aenter__() if is_async else client
        client.meta.events.register("before-send", respond)
        return client


class _Body(io.BytesIO):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.body)
        self._chunks = reply.chunks

    def stream(self) -> Iterator[bytes]:
        return iter(self._chunks)


class _AsyncBody:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self.raw_headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()]

    @property
    def content(self) -> "_AsyncBody":
        return self

    async def read(self, _: int = -1) -> bytes:
        return self._reply.body

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        for chunk in self._reply.chunks:
            yield chunk, True
