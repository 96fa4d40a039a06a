import asyncio

import pytest

from tests.litellm.test_completion import request, run
from tests.litellm.test_other_routes import read, unmarked
from tests.planning.test_fan_out import FOREVER, Provider, held, in_tasks, in_threads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic", "ignore::DeprecationWarning:litellm")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["completion", "acompletion", "messages"])
def test_calls_that_leave_together_write_once(litellm, telemetry, server, route, stream):
    telemetry.instrument(caching="apply", hold_fan_out=FOREVER)
    provider = Provider(5)
    server.respond = provider.respond

    async def ask(number):
        if route == "messages":
            await read(await litellm.anthropic.messages.acreate(**unmarked(server, str(number), stream=stream)))
        else:
            await read(await litellm.acompletion(**request(server, "anthropic", str(number), stream=stream)))

    if route == "completion":
        in_threads(lambda at: list(litellm.completion(**request(server, "anthropic", str(at), stream=stream))), 5)
    else:
        run(litellm, lambda: in_tasks(ask, 5))
    assert (len(telemetry.calls), held(telemetry), sum(row.read > 0 for row in provider.ledger)) == (5, 4, 4)


def test_a_message_that_litellms_cache_answers_is_no_call(litellm, telemetry, server, monkeypatch):
    telemetry.instrument(caching="apply", hold_fan_out=FOREVER)
    monkeypatch.setattr(litellm, "cache", litellm.Cache())

    async def main():
        for question in "Hello", "Hello", "Goodbye":
            await litellm.anthropic.messages.acreate(**unmarked(server, question))
            while not litellm.cache.cache.cache_dict:  # LiteLLM stores an answer in the background.
                await asyncio.sleep(0.01)

    run(litellm, lambda: asyncio.wait_for(main(), 20))
    assert len(telemetry.calls) == len(server.requests) == 2
