import json
import re
import socket
import subprocess
import sys

import httpx
import pytest

from cachemeter.cli import main
from tests.support import CLAUDE, MARK


def test_it_serves_one_cache_to_plain_and_chunked_requests():
    messages = [{"role": "user", "content": "Hello. " * 1000}]
    body = json.dumps({"model": CLAUDE, "max_tokens": 9, "messages": messages, **MARK}).encode()
    command = [sys.executable, "-m", "cachemeter", "simulate", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"ANTHROPIC_BASE_URL=(\S+)", server.stdout.readline() + server.stdout.readline())[1]
            with httpx.Client(base_url=url, trust_env=False) as client:
                contents = body, iter([body[:99], body[99:]]), body
                first, *later = (client.post("/v1/messages", content=each).json()["usage"] for each in contents)
        finally:
            server.terminate()
    assert first["cache_creation_input_tokens"] > 1000
    assert [each["cache_read_input_tokens"] for each in later] == [first["cache_creation_input_tokens"]] * 2


@pytest.mark.parametrize("port", [None, 70_000])
def test_a_port_that_it_cannot_have(port, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["simulate", "--port", str(port or taken.getsockname()[1])]) == 2
    assert "cannot listen on port" in capsys.readouterr().err
