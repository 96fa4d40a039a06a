"""Finding usage in Bedrock's streams without decoding every chunk."""

import re
from typing import Any

import orjson

_WORTH_DECODING = re.compile(
    rb'"(?:usage"\s*:\s*\{|amazon-bedrock-inv|prompt_token_count"\s*:\s*\d|inputTextTokenCount"\s*:\s*\d|error"'
    rb"|(?:server|mcp)_tool_use)"
)


def decode_chunk(data: bytes) -> Any:
    """A chunk of an InvokeModel stream, if it may carry counts or an error."""
    if not _WORTH_DECODING.search(data):
        return None
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
