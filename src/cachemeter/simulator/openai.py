"""OpenAI's Chat Completions and Responses APIs."""

from collections.abc import Iterator

from .openai_prompt import conversation_of, read_chat, read_responses
from .prompt import Json, Rejected
from .reply import Reply, json_reply, sse_reply
from .wire import Answer, Request, Wire

# A provider keeps responses for weeks. This bound keeps a long simulation small.
STORED_RESPONSES = 500


def _cache_details(answer: Answer) -> Json:
    if answer.prompt.rules.style == "automatic":
        return {"cached_tokens": answer.usage.read}
    is_alibabas = answer.prompt.rules.when_unmarked is not None
    name = "cache_creation_input_tokens" if is_alibabas else "cache_write_tokens"
    return {"cached_tokens": answer.usage.read, name: answer.usage.write}


def _answer_chat(request: Request, answer: Answer) -> Reply:
    head = {"id": f"chatcmpl-{answer.id}", "created": answer.created, "model": request.model}
    usage = {
        "prompt_tokens": answer.usage.input,
        "completion_tokens": len(answer.pieces),
        "total_tokens": answer.usage.input + len(answer.pieces),
        "prompt_tokens_details": _cache_details(answer),
    }
    if not request.stream:
        choice = {"index": 0, "message": {"role": "assistant", "content": answer.text}, "finish_reason": "stop"}
        return json_reply({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in answer.pieces), {}]
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}]} for delta in deltas
    ]
    if (request.body.get("stream_options") or {}).get("include_usage"):
        chunks = [*({**chunk, "usage": None} for chunk in chunks), {"choices": [], "usage": usage}]
    return sse_reply(({**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks), done=True)


def _answer_responses(request: Request, answer: Answer) -> Reply:
    usage, details = answer.usage, _cache_details(answer)
    if usage.write:
        by_lifetime = {"ttl_30m_tokens": usage.write - usage.write_long, "ttl_12h_tokens": usage.write_long}
        details["cache_write_tokens_details"] = by_lifetime
    part = {"type": "output_text", "text": answer.text, "annotations": []}
    item = {"id": f"msg_{answer.id}", "type": "message", "role": "assistant", "status": "completed", "content": [part]}
    response = {
        "id": f"resp_{answer.id}",
        "object": "response",
        "created_at": answer.created,
        "model": request.model,
        "status": "completed",
        "output": [item],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": details,
            "output_tokens": len(answer.pieces),
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + len(answer.pieces),
        },
    }
    if request.body.get("store") is not False:
        _store(request, f"resp_{answer.id}", item)
    if not request.stream:
        return json_reply(response)
    events = enumerate(_response_events(response, answer.pieces))
    return sse_reply(
        ({"type": f"response.{name}", "sequence_number": number, **fields} for number, (name, fields) in events),
        named=True,
    )


def _store(request: Request, response_id: str, output: Json) -> None:
    request.conversations[response_id] = [*conversation_of(request), output]
    for oldest in list(request.conversations)[:-STORED_RESPONSES]:
        request.conversations.pop(oldest, None)


def _response_events(response: Json, pieces: list[str]) -> Iterator[tuple[str, Json]]:
    item = response["output"][0]
    part = item["content"][0]
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    yield "created", {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    yield "output_item.added", {"output_index": 0, "item": {**item, "status": "in_progress", "content": []}}
    yield "content_part.added", {**place, "part": {**part, "text": ""}}
    for piece in pieces:
        yield "output_text.delta", {**place, "delta": piece, "logprobs": []}
    yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
    yield "content_part.done", {**place, "part": part}
    yield "output_item.done", {"output_index": 0, "item": item}
    yield "completed", {"response": response}


def _refuse(error: Rejected) -> Reply:
    details = {"message": str(error), "type": "invalid_request_error", "param": None, "code": None}
    return json_reply({"error": details}, error.status)


CHAT = Wire(r"/chat/completions", read_chat, _answer_chat, _refuse)
RESPONSES = Wire(r"/responses", read_responses, _answer_responses, _refuse)
