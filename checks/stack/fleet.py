"""Workers that take turns at a service's calls, and `cachemeter serve`. As a program, it is one such worker."""

import itertools
import json
import subprocess
import sys
from contextlib import contextmanager

import anthropic

import cachemeter
from tests.support import CLAUDE, MARK, ROOT, prose, text_block

from .servers import environment, eventually, get, running


def _user(text, **more):
    return {"role": "user", "content": [text_block(text, **more)]}


def _conversation(seed, turns, *, shortened):
    """Its last message has the marker. A shortened one has its oldest message cut a little more at each turn."""
    earlier = [prose(f"{seed} {turn}", 3000) for turn in range(turns)]
    if shortened and earlier:
        earlier[0] = earlier[0][: 3000 - 50 * turns]
    history = [each for text in earlier for each in (_user(text), {"role": "assistant", "content": "Noted."})]
    return [*history, _user(prose(f"{seed} {turns}", 3000), **MARK)]


def calls(service, rounds):
    """Each call's site and request. Three sites of the four have a fault."""
    for turn in range(rounds):
        rules = {site: prose(f"{service} {site}", 9000) for site in ("clock", "unmarked", "shortened", "healthy")}
        question = [_user(f"Where is order {turn}?")]
        requests = {
            "clock": ([text_block(f"It is 10:{turn:02}:00.\n{rules['clock']}", **MARK)], question),
            "unmarked": (rules["unmarked"], question),
            "shortened": (rules["shortened"], _conversation(service, turn, shortened=True)),
            "healthy": (rules["healthy"], _conversation(f"{service} whole", turn, shortened=False)),
        }
        for site, (system, messages) in requests.items():
            yield f"{service}-{site}", {"system": system, "messages": messages}


def start_worker(provider_url, resource, **variables):
    variables = environment(OTEL_RESOURCE_ATTRIBUTES=resource, **variables)
    command = [sys.executable, "-m", __spec__.name, provider_url]
    return subprocess.Popen(command, cwd=ROOT, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def deal(calls, workers):
    """One call at a time. Skipping a worker after each round moves every site over all of them."""
    turns = itertools.cycle(workers)
    for number, call in enumerate(calls, 1):
        worker = next(turns)
        print(json.dumps(call), file=worker.stdin, flush=True)
        assert worker.stdout.readline() == "done\n"
        if number % 4 == 0:
            next(turns)


@contextmanager
def serving(address, folder, otlp):
    variables = environment(OTEL_EXPORTER_OTLP_ENDPOINT=otlp, OTEL_METRIC_EXPORT_INTERVAL="5000")
    command = sys.executable, "-m", "cachemeter", "serve", f"--port={address.partition(':')[2]}", f"--record={folder}"
    with running(*command, env=variables):
        eventually(lambda: get(f"http://{address}/report.json"), 120)
        yield


def report_on(*folders):
    path = folders[0].with_suffix(".json")
    command = [sys.executable, "-m", "cachemeter", "report", f"--json={path}", *folders]
    subprocess.run(command, env=environment(), check=True, stdout=subprocess.DEVNULL)
    return json.loads(path.read_text())


def main():
    recorder = cachemeter.instrument()
    client = anthropic.Anthropic(base_url=sys.argv[1], api_key="dummy")
    for site, request in map(json.loads, sys.stdin):
        with cachemeter.turn(site):
            client.messages.create(model=CLAUDE, max_tokens=10, **request)
        print("done", flush=True)
    print(json.dumps({**recorder.report().to_dict(), "rows": None}))


if __name__ == "__main__":
    main()
