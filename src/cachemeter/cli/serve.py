"""`cachemeter serve`: receive a fleet's records and spans, and serve the report on them."""

import argparse
import asyncio
import gc
import importlib.util
import ipaddress
import os
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..replay.errors import RecordError
from . import models, outputs, records

_OTLP_PORT = 4318
_FOLDER = "cache-records"
# Nearly all that the server keeps has no cycles, and a search of it all takes seconds.
_COLLECTION_THRESHOLDS = 50_000, 10, 100
_THREAD_TURN_SECONDS = 0.001  # A request waits for several turns while the report is busy. Python's own are of 5 ms.


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", metavar="N", type=_port, default=_OTLP_PORT, help=f"the default is {_OTLP_PORT}; 0 takes a free one")
    add("--record", metavar="DIR", default=_FOLDER, help=f"where to keep what arrives; the default is {_FOLDER}")
    add("--host", metavar="ADDRESS", default="127.0.0.1", help="listen there, such as 0.0.0.0, and not on loopback")
    add("--allow-host", metavar="NAME", action="append", default=[], help="serve the report under this name too")
    add("--models", metavar="FILE", help="prices, aliases and capabilities for spans, in TOML or JSON")
    parser.epilog = "Set CACHEMETER_TOKEN to require a token, and OTEL_EXPORTER_OTLP_ENDPOINT to export metrics."


def _announce(folder: Path, has_token: bool, addresses: list[tuple[str, int]]) -> None:
    for host, port in addresses:
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        print(f"cachemeter: receiving OTLP and serving the report at {url}, and recording in {folder}", flush=True)
    if not (has_token or all(ipaddress.ip_address(host).is_loopback for host, _ in addresses)):
        outputs.say("cachemeter: anyone who can reach it can read and write. Set CACHEMETER_TOKEN to require a token.")


async def _until_stopped(work: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(work)
    for number in signal.SIGINT, signal.SIGTERM:
        with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels it.
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task


def main(arguments: argparse.Namespace) -> int:
    if importlib.util.find_spec("aiohttp") is None:
        return records.refuse(
            RecordError("serve needs the extra `serve`: in cachemeter's folder, pip install '.[serve]'")
        )
    from ..replay.readers.records import Records
    from ..serve.access import TOKEN_VARIABLE, Access
    from ..serve.app import Settings, serve

    token, folder = os.environ.get(TOKEN_VARIABLE, "").strip(), Path(arguments.record).expanduser().absolute()
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    try:
        if "" in (arguments.record, arguments.host):  # An unset variable would mean this folder, or every address.
            raise RecordError("--record and --host cannot be empty")
        own = Records(**(models.load(arguments.models) if arguments.models else {}))
        access = Access(token, [arguments.host, *arguments.allow_host])
        settings = Settings(folder, arguments.host, arguments.port, access, own)
        asyncio.run(_until_stopped(serve(settings, partial(_announce, folder, bool(token)))))
    except OSError as error:
        place = f"use {error.filename!r}" if error.filename else f"listen on {arguments.host}:{arguments.port}"
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        return records.refuse(RecordError(f"cannot {place}: {why}"))
    except RecordError as error:
        return records.refuse(error)
    return 0
