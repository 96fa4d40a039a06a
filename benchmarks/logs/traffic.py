"""Log files of any size: copies of one simulated conversation, each with its own words, ids and times."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson

from tests.logs import support as logs
from tests.support import MARK

TURNS, SECONDS_A_TURN, SECONDS_A_COPY = 12, 10, 2  # so 60 conversations run at once
_OWN_WORD = b"@copy@"


def _without_bodies(call: logs.Call) -> dict:
    entry = logs.bedrock_entry(call)
    del entry["input"]["inputBodyJson"]
    return entry


FORMATS: dict[str, Callable[[logs.Call], dict | list[dict]]] = {
    "otlp-genai": logs.official_spans,
    "otlp-openinference": logs.openinference_spans,
    "otlp-openllmetry": logs.old_openllmetry_spans,
    "otlp-vercel": logs.legacy_vercel_spans,
    "jaeger": lambda call: logs.jaeger_download(call)["data"][0],
    "litellm": logs.litellm_payload,
    "bedrock": logs.bedrock_entry,
    "bedrock-no-bodies": _without_bodies,
    "batch": lambda call: [
        form(call) | {"custom_id": call.response["id"]} for form in (logs.batch_input, logs.batch_result)
    ],
    "plain": logs.plain_entry,
    "plain-unmarked": logs.plain_entry,
}
ONE_DOCUMENT = "jaeger"
UNMARKED = "plain-unmarked"  # Forecasts take longest where cachemeter has markers to add.


def _copies(*, is_marked: bool) -> Iterator[tuple[bytes, logs.Call]]:
    requests = list(logs.conversation(TURNS, mark=MARK if is_marked else {}))
    for message in (message for request in requests for message in request["messages"]):
        message["content"][0]["text"] = _OWN_WORD.decode() + message["content"][0]["text"]
    calls = list(logs.sent(requests, gap=SECONDS_A_TURN))
    for number, call in ((number, call) for number in itertools.count() for call in calls):
        response = call.response | {"id": f"msg_{uuid.uuid4().hex}"}
        yield b"%06d" % number, call._replace(time=call.time + number * SECONDS_A_COPY, response=response)


def write(name: str, path: Path, megabytes: float) -> int:
    """Returns the number of calls. Jaeger's download is one pretty-printed document, and the others are JSON lines."""
    is_one_document, calls = name == ONE_DOCUMENT, 0
    with path.open("wb") as file:
        file.write(b'{"data": [\n' * is_one_document)
        for word, call in _copies(is_marked=name != UNMARKED):
            if file.tell() >= megabytes * 1e6:
                break
            made = FORMATS[name](call)
            for entry in made if isinstance(made, list) else [made]:
                data = orjson.dumps(entry, option=orjson.OPT_INDENT_2 * is_one_document)
                file.write(b"," * (is_one_document and calls > 0) + data.replace(_OWN_WORD, word) + b"\n")
            calls += 1
        file.write(b"]}\n" * is_one_document)
    return calls
