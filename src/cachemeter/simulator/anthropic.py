"""Anthropic's Messages API, direct and on Vertex."""

from collections.abc import Iterator

from .context_editing import THINKING_TYPES, Conversation
from .media import media_in
from .models import ModelRules, cache_control_rules, claude_rules, keeps_thinking
from .prompt import Block, Json, Prompt, Rejected, as_parts, spell, without
from .reply import Reply, json_reply, sse_reply
from .wire import Answer, Request, Wire

_TOOL_TRAFFIC = {"tool_use", "tool_result"}
_FREE_FORM = ("input", "input_schema", "input_examples")


def read_messages(request: Request, rules: ModelRules, *, group_tool_blocks: bool) -> Prompt:
    prompt = Prompt(request.model, rules)
    last_markable = previous_type = None
    for path, context, part in _parts(request.body, _edited_messages(request, prompt)):
        kind = part.get("type")
        controls = list(_controls(part))
        if controls and not _is_markable(part):
            raise Rejected(f"{path}: cache_control cannot be set on thinking, empty text or a deferred tool.")
        if part.get("defer_loading"):
            continue
        joins = group_tool_blocks and kind in _TOOL_TRAFFIC and kind == previous_type
        prompt.blocks.append(_block(path, part, context, joins))
        previous_type = kind
        if _is_markable(part):
            last_markable = len(prompt.blocks) - 1
        for lifetime in map(_lifetime, controls):
            prompt.mark(lifetime)
    if (control := request.body.get("cache_control")) and last_markable is not None:
        if any(marker.block == last_markable and marker.lifetime != _lifetime(control) for marker in prompt.markers):
            raise Rejected("The top-level cache_control has a different ttl from the last block's.")
        prompt.mark(_lifetime(control), last_markable)
    prompt.cache_at_markers()
    return prompt


def _edited_messages(request: Request, prompt: Prompt) -> list[Json]:
    body = request.body
    if any(
        part.get("type") in THINKING_TYPES and part.get("cache_control")
        for message in body["messages"]
        for part in as_parts(message["content"])
    ):
        raise Rejected("cache_control cannot be set on thinking.")
    head = [*(tool for tool in body.get("tools") or [] if not tool.get("defer_loading")), *as_parts(body.get("system"))]
    conversation = Conversation(body["messages"], lambda part: request.count(_block("", part)), head)
    management = body.get("context_management") or {}
    conversation.edit(management.get("edits") or [], keeps_thinking=keeps_thinking(request.model))
    prompt.applied_edits = conversation.applied_edits if management else None
    return conversation.messages


def _parts(body: Json, messages: list[Json]) -> Iterator[tuple[str, str, Json]]:
    """Each block in cache order, with the settings whose change invalidates it."""
    content = [
        (index, message["role"], part)
        for index, message in enumerate(messages)
        for part in as_parts(message["content"])
    ]
    everything = [inner for _, _, part in content for inner in (part, *_nested(part))]
    cites = any(part.get("citations") == {"enabled": True} for part in everything)
    # The output format reaches the model as an addition to its system prompt.
    output_format = (body.get("output_config") or {}).get("format") or body.get("output_format")
    system_settings = spell([body.get("speed") or "standard", cites, output_format])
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


def _controls(value: object) -> Iterator[Json]:
    """A block's markers at any depth, inner ones first."""
    for inner in value if isinstance(value, list) else ():
        yield from _controls(inner)
    if isinstance(value, dict):
        yield from _controls(list(without(value, *_FREE_FORM).values()))
        yield from filter(None, [value.get("cache_control")])


def _unmarked(value: object) -> object:
    if isinstance(value, dict):
        fields = without(value, "cache_control").items()
        return {name: inner if name in _FREE_FORM else _unmarked(inner) for name, inner in fields}
    return list(map(_unmarked, value)) if isinstance(value, list) else value


def _nested(part: Json) -> list[Json]:
    return as_parts(part.get("content")) if part.get("type") == "tool_result" else []


def _block(path: str, part: Json, context: str = "", joins: bool = False) -> Block:
    return Block(path, _text(part), context, joins, tuple(filter(None, map(media_in, (part, *_nested(part))))))


def _text(part: Json) -> str:
    if media_in(part):
        return "".join(part.get(name) or "" for name in ("title", "context"))
    if part.get("type") == "thinking":
        return str(part["thinking"])
    if part.get("type") == "text":
        return str(part["text"])
    if part.get("type") == "tool_result":
        return spell(without(part, "cache_control", "content")) + "\n".join(map(_text, _nested(part)))
    return spell(_unmarked(part))


def _is_markable(part: Json) -> bool:
    return part.get("type") not in THINKING_TYPES and part.get("text") != "" and not part.get("defer_loading")


def _lifetime(control: Json) -> str:
    if control.get("type") != "ephemeral":
        raise Rejected("cache_control.type: Input should be 'ephemeral'.")
    return str(control.get("ttl", "5m"))


def whole_message(answer: Answer) -> Json:
    usage, edits = answer.usage, answer.prompt.applied_edits
    return {
        **({} if edits is None else {"context_management": {"applied_edits": edits}}),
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
    edits = {name: message.pop(name) for name in ("context_management",) if name in message}
    opening: Json = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for piece in answer.pieces:
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": "end_turn", "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": without(message["usage"], "cache_creation"), **edits}
    yield {"type": "message_stop"}


def _read(request: Request) -> Prompt:
    rules = cache_control_rules(request.model) or claude_rules(request.model)
    return read_messages(request, rules, group_tool_blocks=True)


def _answer(request: Request, answer: Answer) -> Reply:
    return sse_reply(message_events(answer), named=True) if request.stream else json_reply(whole_message(answer))


def _refuse(error: Rejected) -> Reply:
    return json_reply(
        {"type": "error", "error": {"type": "invalid_request_error", "message": str(error)}}, error.status
    )


MESSAGES = Wire(r"/messages", _read, _answer, _refuse)
VERTEX = Wire(r"/anthropic/models/(?P<model>[^/:]+):(rawPredict|(?P<stream>streamRawPredict))", _read, _answer, _refuse)
