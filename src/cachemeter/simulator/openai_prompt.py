"""How OpenAI caches a Chat Completions or Responses request."""

from dataclasses import replace

from .models import openai_rules
from .prompt import MAX_MARKERS, Block, Json, Prompt, Rejected, as_parts, block_of, spell, without
from .wire import Request

BREAKPOINT = "prompt_cache_breakpoint"
MATCHED_BREAKPOINTS = 80
MATCHED_MESSAGE_ENDS = 20

_SETTINGS = (
    "prompt_cache_key",
    "service_tier",
    "reasoning_effort",
    "reasoning",
    "verbosity",
    "response_format",
    "text",
)
_TEXT_PARTS = {"text", "input_text", "output_text"}
_CHAT_MARKABLE = {"text", "image_url", "input_audio", "file"}
_RESPONSES_MARKABLE = {"input_text", "input_image", "input_file"}


def read_chat(request: Request) -> Prompt:
    reader = _Reader(request, _CHAT_MARKABLE)
    if reader.lifetime == "12h":
        raise Rejected("prompt_cache_options.ttl: Chat Completions supports only '30m'.")
    for index, message in enumerate(request.body["messages"]):
        path = f"messages[{index}]"
        reader.add(path, {"role": "reasoning"}, as_parts(message.get("reasoning_content")))
        envelope = without(message, "content", "tool_calls", "reasoning_content")
        reader.add(path, envelope, as_parts(message.get("content")))
        reader.add(path, {"role": "assistant"}, message.get("tool_calls") or [])
        if message["role"] == "function" and isinstance(message.get("content"), list):
            raise Rejected(f"Invalid type for '{path}.content': expected a string.")
        if message["role"] in ("user", "tool"):
            reader.end_turn()
    return reader.finish()


def conversation_of(request: Request) -> list[Json]:
    """A Responses request's items, after those of the response that it continues. Instructions are not carried over."""
    items, previous = request.body.get("input") or [], request.body.get("previous_response_id")
    if previous and previous not in request.conversations:
        raise Rejected(f"Previous response with id {previous!r} not found.")
    earlier = request.conversations[previous] if previous else []
    return [*earlier, *([{"role": "user", "content": items}] if isinstance(items, str) else items)]


def read_responses(request: Request) -> Prompt:
    reader = _Reader(request, _RESPONSES_MARKABLE)
    instructions = request.body.get("instructions")
    if not isinstance(instructions, str | None):
        raise Rejected("Invalid type for 'instructions': expected a string.")
    reader.add("system[0]", {"role": "developer"}, as_parts(instructions))
    for index, item in enumerate(conversation_of(request)):
        path = f"messages[{index}]"
        if "role" in item:
            parts = as_parts(item["content"])
            if item["role"] == "assistant" and any(part["type"] in _RESPONSES_MARKABLE for part in parts):
                raise Rejected(f"input[{index}]: an assistant's content must be 'output_text' or 'refusal'.")
            reader.add(path, without(item, "content", "type", "id", "status"), parts)
        elif item.get("type") == "function_call_output":
            reader.add(path, without(item, "output"), as_parts(item["output"]))
        else:
            reader.add(path, {}, [item])
        if item.get("role") == "user" or item.get("type") == "function_call_output":
            reader.end_turn()
    return reader.finish()


class _Reader:
    def __init__(self, request: Request, markable: set[str]) -> None:
        body, rules = request.body, openai_rules(request.model)
        options = body.get("prompt_cache_options") or {}
        if options and rules.style != "breakpoints":
            raise Rejected(f"prompt_cache_options is not supported on {request.model}.")
        self.lifetime = options.get("ttl", "30m")
        self._mode = options.get("mode", "implicit")
        if self._mode not in ("implicit", "explicit") or self.lifetime not in ("30m", "12h"):
            raise Rejected("prompt_cache_options: invalid mode or ttl.")
        if rules.style == "automatic" and body.get("prompt_cache_retention") == "in_memory":
            rules = replace(rules, lifetime="5m")
        self._prompt = Prompt(request.model, rules)
        self._settings = spell([body.get(name) for name in _SETTINGS])
        self._markable = markable
        self._turn_ends: list[int] = []
        self._opening_end = -1
        for index, tool in enumerate(body.get("tools") or []):
            if not tool.get("defer_loading"):
                self.add(f"tools[{index}]", {}, [tool])

    def add(self, path: str, envelope: Json, parts: list[Json]) -> None:
        if BREAKPOINT in envelope:
            raise Rejected(f"{path}: {BREAKPOINT} belongs on a content part.")
        context = spell(sorted(envelope.items())) + self._settings
        for given in parts:
            part = without(given, "cache_control")
            if envelope.get("role") in ("system", "developer") and not self._turn_ends:
                self._opening_end = len(self._prompt.blocks)
            if part.get("type") in _TEXT_PARTS:
                self._prompt.blocks.append(Block(path, part["text"], context))
            else:
                self._prompt.blocks.append(block_of(path, without(part, BREAKPOINT), context))
            if (control := given.get("cache_control")) and self._prompt.rules.style == "markers":
                self._prompt.mark(control.get("ttl", "5m"))
            if (marker := part.get(BREAKPOINT)) is None:
                continue
            if self._prompt.rules.style != "breakpoints":
                raise Rejected(f"{BREAKPOINT} is not supported on {self._prompt.model}.")
            if part.get("type") not in self._markable or marker.get("mode") != "explicit":
                raise Rejected(f"{path}: {BREAKPOINT} needs an input content part and the mode 'explicit'.")
            self._prompt.mark(marker.get("ttl", self.lifetime))

    def end_turn(self) -> None:
        """An earlier request of this conversation may have had its implicit breakpoint here."""
        self._turn_ends.append(len(self._prompt.blocks) - 1)

    def finish(self) -> Prompt:
        prompt = self._prompt
        if prompt.rules.style == "markers":
            prompt.cache_at_markers()
        if prompt.rules.style == "breakpoints":
            writes = [(marker.block, marker.lifetime) for marker in prompt.markers]
            prompt.lookups = {marker.block for marker in prompt.markers[-MATCHED_BREAKPOINTS:]}
            if self._mode == "implicit":
                tail = len(prompt.blocks) - 1
                writes.append((tail, self.lifetime))
                earlier_ends = [end for end in self._turn_ends if end < tail]
                prompt.lookups.update(earlier_ends[-MATCHED_MESSAGE_ENDS:], [self._opening_end, tail])
            # Reversed, so that an explicit lifetime on the last block beats the implicit one.
            prompt.writes = dict(reversed(writes[-MAX_MARKERS:]))
        return prompt
