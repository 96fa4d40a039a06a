"""Clients, requests and replies for Bedrock."""

import json
from base64 import b64encode
from functools import cache

from cachemeter.simulator.reply import aws_stream_reply, json_reply
from tests.support import prose

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "us.amazon.nova-pro-v1:0"
PROFILE = "arn:aws:bedrock:us-east-1:000000000000:application-inference-profile/abc123"
METRICS = "amazon-bedrock-invocationMetrics"
CREDENTIALS = {"region_name": "us-east-1", "aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
HELLO = [{"role": "user", "content": [{"text": "Hello"}]}]
SYSTEM = prose("system", 12_000)
USAGE = {"inputTokens": 100, "outputTokens": 5, "cacheReadInputTokens": 800, "cacheWriteInputTokens": 100}


@cache
def session():
    import botocore.session

    return botocore.session.get_session()


def runtime_client(url, service="bedrock-runtime", made_by=None):
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": 1}, proxies={})
    return (made_by or session()).create_client(service, endpoint_url=url, config=config, **CREDENTIALS)


def converse_reply(usage=USAGE, **more):
    message = {"role": "assistant", "content": [{"text": "Hi."}]}
    return json_reply({"output": {"message": message}, "stopReason": "end_turn", "usage": usage, **more})


def converse_stream_reply(usage=USAGE):
    delta = "contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "Hi."}}
    ending = ("messageStop", {"stopReason": "end_turn"}), ("metadata", {"usage": usage})
    return aws_stream_reply([("messageStart", {"role": "assistant"}), delta, delta, *ending])


def invoke_stream_reply(*events):
    return aws_stream_reply(("chunk", {"bytes": b64encode(json.dumps(event).encode()).decode()}) for event in events)


def exception_frame(message):
    import struct
    import zlib

    fields = {":message-type": "exception", ":exception-type": "throttlingException"}
    headers = b"".join(
        struct.pack(f">B{len(k)}sBH", len(k), k.encode(), 7, len(v)) + v.encode() for k, v in fields.items()
    )
    payload = json.dumps({"message": message}).encode()
    frame = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def claude_body(question="Hello", **more):
    messages = [{"role": "user", "content": question}]
    return {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "system": SYSTEM, "messages": messages, **more}


def question(text):
    return {"role": "user", "content": [{"text": text}]}


def counts(call):
    return tuple(call.get(f"tokens.{kind}") for kind in ("input", "read", "write"))
