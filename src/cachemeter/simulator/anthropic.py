"""Anthropic's Messages API, direct and on Vertex."""

from collections.abc import Iterator

from .models import ModelRules, claude_rules
from .prompt import Block, Json, Prompt, Rejected, as_parts, spell, without
from .reply import Reply, json_reply, sse_reply
from .wire import Answer, Request, Wire

_UNMARKABLE_TYPES = {"thinking", "redacted_thinking"}
_TOOL_TRAFFIC = {"tool_use", "tool_result"}


def read_messages(request: Request, rules: ModelRules, *, group_tool_blocks: bool) -> Prompt:
    prompt = Prompt(request.model, rules)
    last_markable = previous_type = None
    for path, context, part in _parts(request.body):
        kind = part.get("type")
        controls = [holder["cache_control"] for holder in (*_nested(part), part) if holder.get("cache_control")]
        if controls and not _is_markable(part):
            raise Rejected(f"{path}: cache_control cannot be set on thinking, empty text or a deferred tool.")
        if part.get("defer_loading"):
            continue
        joins = group_tool_blocks and kind in _TOOL_TRAFFIC and kind == previous_type
        prompt.blocks.append(Block(path, _text(part), context, joins))
        previous_type = kind
        if _is_markable(part):
            last_markable = len(prompt.blocks) - 1
        for control in controls:
            prompt.mark(_lifetime(control))
    if (control := request.body.get("cache_control")) and last_markable is not None:
        if any(marker.block == last_markable and marker.lifetime != _lifetime(control) for marker in prompt.markers):
            raise Rejected("The top-level cache_control has a different ttl from the last block's.")
        prompt.mark(_lifetime(control), last_markable)
    prompt.cache_at_markers()
    return prompt


def _parts(body: Json) -> Iterator[tuple[str, str, Json]]:
    """Each block in cache order, with the settings whose change invalidates it."""
    content = [
        (index, message["role"], part)
        for index, message in enumerate(body["messages"])
        for part in as_parts(message["content"])
    ]
    everything = [inner for _, _, part in content for inner in (part, *_nested(part))]
    cites = any(part.get("citations") == {"enabled": True} for part in everything)
    system_settings = spell([body.get("speed") or "standard", cites])
    message_settings = system_settings + spell(
        [
            body.get("tool_choice") or {"type": "auto"},
            body.get("thinking"),
            (body.get("output_config") or {}).get("effort"),
            any(part.get("type") == "image" for part in everything),
        ]
    )
    # Switching web search on keeps the other tools cached, so it must come after them.
    for index, tool in sorted(enumerate(body.get("tools") or []), key=lambda item: item[1].get("name") == "web_search"):
        yield f"tools[{index}]", "tool", tool
    for index, part in enumerate(as_parts(body.get("system"))):
        yield f"system[{index}]", f"system {system_settings}", part
    for index, role, part in content:
        yield f"messages[{index}]", f"{role} {message_settings}", part


def _nested(part: Json) -> list[Json]:
    return as_parts(part.get("content")) if part.get("type") == "tool_result" else []


def _text(part: Json) -> str:
    if part.get("type") == "text":
        return str(part["text"])
    if part.get("type") == "tool_result":
        return spell(without(part, "cache_control", "content")) + "\n".join(map(_text, _nested(part)))
    return spell(without(part, "cache_control"))


def _is_markable(part: Json) -> bool:
    return part.get("type") not in _UNMARKABLE_TYPES and part.get("text") != "" and not part.get("defer_loading")


def _lifetime(control: Json) -> str:
    if control.get("type") != "ephemeral":
        raise Rejected("cache_control.type: Input should be 'ephemeral'.")
    return str(control.get("ttl", "5m"))


def whole_message(answer: Answer) -> Json:
    usage = answer.usage
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": answer.prompt.model,
        "content": [{"type": "text", "text": answer.text}],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.fresh,
            "cache_creation_input_tokens": usage.write,
            "cache_read_input_tokens": usage.read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.write - usage.write_long,
                "ephemeral_1h_input_tokens": usage.write_long,
            },
            "output_tokens": len(answer.pieces),
        },
    }


def message_events(answer: Answer) -> Iterator[Json]:
    message = whole_message(answer)
    opening: Json = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for piece in answer.pieces:
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": "end_turn", "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": without(message["usage"], "cache_creation")}
    yield {"type": "message_stop"}


def _read(request: Request) -> Prompt:
    return read_messages(request, claude_rules(request.model), group_tool_blocks=True)


def _answer(request: Request, answer: Answer) -> Reply:
    return sse_reply(message_events(answer), named=True) if request.stream else json_reply(whole_message(answer))


def _refuse(error: Rejected) -> Reply:
    return json_reply(
        {"type": "error", "error": {"type": "invalid_request_error", "message": str(error)}}, error.status
    )


MESSAGES = Wire(r"/messages", _read, _answer, _refuse)
VERTEX = Wire(r"/anthropic/models/(?P<model>[^/:]+):(rawPredict|(?P<stream>streamRawPredict))", _read, _answer, _refuse)
