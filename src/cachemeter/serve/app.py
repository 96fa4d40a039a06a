"""The HTTP routes, and the threads behind them."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, suppress
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from ..guard import report_fault, say_once
from ..replay.readers.records import Records
from ..report import page
from ..report.report import Report
from . import exporting, last_page, protocol
from .access import Access
from .follower import Follower
from .protocol import Refusal
from .writer import JournalWriter, holding

_IDLE_SECONDS = 0.1
# A refusal shows no call sooner, and an SDK's exporter soon drops what is refused. So a burst waits in the journal.
_MOST_SECONDS_BEHIND = 30
_NOTABLE_SECONDS_BEHIND = 5  # Past this, calls show late.
_SAVING_SECONDS = 60  # A page takes a tenth of a second or more.
_MOST_BYTES_HELD = 4 * protocol.MOST_BYTES  # in requests that wait to be read
_MOST_REQUESTS_HELD = 1_000
_SILENT_CLIENT_SECONDS = 30  # Exporters give up after 10.
# A request for the report waits for a server that has just started. A person is less patient than a program.
_PAGE_WAITS_SECONDS, _JSON_WAITS_SECONDS = 2, 10
_RETRY_SECONDS = 2  # The stock exporters stop trying after 10.
_STOPPING_SECONDS = 3  # Docker sends SIGKILL 10 seconds after SIGTERM.
_NO_FRAMES_OR_FORMS = "frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
_NOTE = "Live. Reload to see newer calls, which show within 15 seconds."
_FIRST_NOTE = "Live. Set OTEL_EXPORTER_OTLP_ENDPOINT to this address in your services, and reload once they make calls."
_PATHS = "OTLP goes to /v1/traces, /v1/logs and /v1/metrics, and the report is at / and /report.json"
_LATE_NOTE = "Live, but calls are coming faster than the server can analyse them. It is {:.0f} seconds behind."
_STARTING = "the server has just started, and has read {:.0%} of its folder. It is taking new calls meanwhile"


def _say_only_why(_: logging.LogRecord) -> bool:
    """aiohttp's own message quotes what it was sent."""
    say_once("a request was not HTTP/1.1. For a sender that uses gRPC, set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf")
    return False


_QUIET = logging.getLogger("cachemeter.serve.http")
_QUIET.addFilter(_say_only_why)


class Settings(NamedTuple):
    folder: Path
    host: str
    port: int
    access: Access
    records: Records


class Routes:
    def __init__(self, access: Access, journal: JournalWriter, writing: Executor, following: Executor) -> None:
        """Each executor has one thread."""
        self._access, self._journal = access, journal
        self._writing, self._following = writing, following
        self._follower: Follower | None = None
        self._saved: Report | None = None
        self._caught_up = asyncio.Event()
        self._bytes_held = self._requests_held = 0

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        application.router.add_get("/", self._page)
        application.router.add_get("/report.json", self._json)
        application.router.add_post(f"/v1/{{signal:{'|'.join(protocol.SIGNALS)}}}", self._receive)
        return application

    async def follow(self, follower: Follower) -> None:
        self._follower, saved_at = follower, time.monotonic()
        try:
            while True:
                if not await asyncio.wrap_future(self._following.submit(follower.work)):
                    self._caught_up.set()
                    await asyncio.sleep(_IDLE_SECONDS)
                if time.monotonic() > saved_at + _SAVING_SECONDS:
                    self._following.submit(self._save_page, follower)
                    saved_at = time.monotonic()
        finally:
            self._following.submit(self._save_page, follower)

    def _save_page(self, follower: Follower) -> None:
        if follower.has_caught_up and (report := follower.report()) is not self._saved:
            last_page.save(self._journal.folder, report)
            self._saved = report

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        try:
            self._access.check(request.method, request.headers)
            response = await handler(request)
        except Refusal as refusal:
            response = _refuse(request, refusal)
        except web.HTTPException as error:
            response = _refuse(request, Refusal(HTTPStatus(error.status), _PATHS))
            response.headers.update({name: value for name, value in error.headers.items() if name == "Allow"})
        except Exception as error:  # aiohttp would log its message, which can quote a prompt.
            report_fault("answering a request", error)
            response = _refuse(request, Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "cachemeter failed; see its log"))
        response.headers.update({
            "Content-Security-Policy": f"{page.content_security_policy()}; {_NO_FRAMES_OR_FORMS}",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Cross-Origin-Opener-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
            "Server": "cachemeter",
        })  # fmt: skip
        return response

    async def _page(self, _: web.Request) -> web.Response:
        if not await self._catches_up(_PAGE_WAITS_SECONDS) and (earlier := last_page.load(self._journal.folder)):
            return web.Response(text=earlier, content_type="text/html")
        behind = self._journal.seconds_behind()
        note = _LATE_NOTE.format(behind) if behind > _NOTABLE_SECONDS_BEHIND else _NOTE
        return await self._show(
            "text/html", lambda report: page.render(report, note if report.total_calls else _FIRST_NOTE)
        )

    async def _json(self, _: web.Request) -> web.Response:
        return await self._show(protocol.JSON, Report.to_json)

    async def _catches_up(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._caught_up.wait(), seconds)
        return self._caught_up.is_set()

    async def _show(self, content_type: str, render: Callable[[Report], str]) -> web.Response:
        if not (await self._catches_up(_JSON_WAITS_SECONDS) and (follower := self._follower)):
            read = self._follower.share_read if self._follower else 0
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, _STARTING.format(read))
        text = await asyncio.wrap_future(self._following.submit(lambda: render(follower.report())))
        return web.Response(body=text.encode(errors="replace"), content_type=content_type, charset="utf-8")

    async def _receive(self, request: web.Request) -> web.Response:
        signal, content_type = request.match_info["signal"], request.content_type
        encoding = request.headers.get("Content-Encoding", "").strip().lower()
        protocol.check_format(content_type, encoding)
        if (request.content_length or 0) > protocol.MOST_BYTES:
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, protocol.TOO_LARGE)
        body = bytearray()
        self._requests_held += 1
        try:
            await self._read(request, body)
            job = self._writing.submit(self._journal.take, signal, bytes(body), content_type, encoding)
            rejected = await asyncio.wrap_future(job)
        finally:
            self._requests_held -= 1
            self._bytes_held -= len(body)
        return web.Response(body=protocol.success(signal, content_type, rejected), content_type=content_type)

    async def _read(self, request: web.Request, body: bytearray) -> None:
        while True:
            if self._is_overloaded():
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the server is overloaded")
            try:
                async with asyncio.timeout(_SILENT_CLIENT_SECONDS):
                    chunk = await request.content.readany()
            except (OSError, web.RequestPayloadError):
                raise Refusal(HTTPStatus.BAD_REQUEST, "the body did not arrive whole") from None
            body += chunk
            self._bytes_held += len(chunk)
            if len(body) > protocol.MOST_BYTES:
                raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, protocol.TOO_LARGE)
            if not chunk:
                return

    def _is_overloaded(self) -> bool:
        if self._bytes_held > _MOST_BYTES_HELD or self._requests_held > _MOST_REQUESTS_HELD:
            return True
        is_late = self._caught_up.is_set() and self._journal.seconds_behind() > _MOST_SECONDS_BEHIND
        return is_late or self._journal.is_far_ahead()


def _refuse(request: web.Request, refusal: Refusal) -> web.Response:
    if request.method == "POST":
        say_once(f"a sender was refused with {refusal.status.value}: {refusal}")  # Many exporters say nothing.
        kind = protocol.PROTOBUF if request.content_type == protocol.PROTOBUF else protocol.JSON
        response = web.Response(status=refusal.status, body=protocol.failure(refusal, kind), content_type=kind)
    else:
        response = web.Response(status=refusal.status, text=f"cachemeter: {refusal}\n")
    if refusal.status == HTTPStatus.UNAUTHORIZED:  # A browser then asks for it.
        response.headers["WWW-Authenticate"] = 'Basic realm="cachemeter", charset="UTF-8"'
    elif refusal.status == HTTPStatus.SERVICE_UNAVAILABLE:
        response.headers["Retry-After"] = str(_RETRY_SECONDS)
    return response


async def serve(settings: Settings, on_listening: Callable[[list[tuple[str, int]]], None]) -> None:
    """Until it is cancelled. Raises `OSError` or `RecordError` if it cannot start."""
    async with AsyncExitStack() as stack:
        stack.enter_context(holding(settings.folder))
        journal = JournalWriter(settings.folder)
        writing, following = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        routes = Routes(settings.access, journal, writing, following)
        last_export = stack.enter_context(ExitStack())  # It comes once no more requests are taken.
        runner = web.AppRunner(
            routes.application(),
            access_log=None,
            logger=_QUIET,
            auto_decompress=False,
            shutdown_timeout=_STOPPING_SECONDS,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, settings.host, settings.port).start()

        addresses = [address[:2] for address in runner.addresses]
        to, mark = exporting.destination(addresses), exporting.Mark(settings.folder, journal.now())
        follower = Follower(journal, settings.records, mark.time if to else None)
        if to:
            exporter = exporting.Exporter(to, lambda: following.submit(follower.read_metrics).result(), mark)
            last_export.callback(exporter.close)
        else:
            mark.remove()
        on_listening(addresses)
        with suppress(asyncio.CancelledError):
            await routes.follow(follower)
