"""How OpenAI caches a Chat Completions or Responses request."""

from dataclasses import replace

from .models import openai_rules
from .prompt import MAX_MARKERS, Block, Json, Prompt, Rejected, as_parts, spell, without
from .wire import Request

BREAKPOINT = "prompt_cache_breakpoint"
MATCHED_BREAKPOINTS = 80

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
        reader.add(path, without(message, "content", "tool_calls"), as_parts(message.get("content")))
        reader.add(path, {"role": "assistant"}, message.get("tool_calls") or [])
        if message["role"] in ("user", "tool"):
            reader.end_turn()
    return reader.finish()


def read_responses(request: Request) -> Prompt:
    reader = _Reader(request, _RESPONSES_MARKABLE)
    instructions, items = request.body.get("instructions"), request.body.get("input") or []
    if not isinstance(instructions, str | None):
        raise Rejected("Invalid type for 'instructions': expected a string.")
    reader.add("system[0]", {"role": "developer"}, as_parts(instructions))
    for index, item in enumerate([{"role": "user", "content": items}] if isinstance(items, str) else items):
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
        if rules.style == "automatic" and body.get("prompt_cache_retention") == "24h":
            rules = replace(rules, lifetime="24h")
        self._prompt = Prompt(request.model, rules)
        self._settings = spell([body.get(name) for name in _SETTINGS])
        self._markable = markable
        self._turn_ends: list[int] = []
        for index, tool in enumerate(body.get("tools") or []):
            self.add(f"tools[{index}]", {}, [tool])

    def add(self, path: str, envelope: Json, parts: list[Json]) -> None:
        if BREAKPOINT in envelope:
            raise Rejected(f"{path}: {BREAKPOINT} belongs on a content part.")
        context = spell(sorted(envelope.items())) + self._settings
        for part in parts:
            text = part["text"] if part.get("type") in _TEXT_PARTS else spell(without(part, BREAKPOINT))
            self._prompt.blocks.append(Block(path, text, context))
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
        if prompt.rules.style == "breakpoints":
            writes = [(marker.block, marker.lifetime) for marker in prompt.markers]
            lookups = {marker.block for marker in prompt.markers}
            if self._mode == "implicit":
                writes.append((len(prompt.blocks) - 1, self.lifetime))
                lookups.update(self._turn_ends, [len(prompt.blocks) - 1])
            # Reversed, so that an explicit lifetime on the last block beats the implicit one.
            prompt.writes = dict(reversed(writes[-MAX_MARKERS:]))
            prompt.lookups = set(sorted(lookups)[-MATCHED_BREAKPOINTS:])
        return prompt
