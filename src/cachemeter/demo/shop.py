"""The demo's application: a shop's LLM calls, written as they would be without cachemeter."""

import json
import random
from datetime import datetime
from itertools import product

import anthropic
import openai
from anthropic.types import MessageParam, ToolParam
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

from .releases import Release

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-4.1"

_GOODS = ("tents", "boots", "stoves", "jackets", "lamps", "packs", "ropes", "maps", "kayaks", "skis")
_TROUBLES = ("late", "damaged", "incomplete", "in the wrong size", "twice", "at the wrong address", "unwanted")
_HANDBOOK = "\n".join(
    f"Rule {number}. When {goods} arrive {trouble}, check the order and its delivery record first. Within "
    f"{14 + number % 4 * 7} days offer a replacement or a refund; after that, offer store credit. Never promise a "
    "date that the carrier has not confirmed."
    for number, (goods, trouble) in enumerate(product(_GOODS, _TROUBLES), 1)
)
_TOOLS = {
    f"{verb}_{record}": f"{verb.title()} one {record} by its id. Returns the whole record as JSON, with its history."
    for record, verb in product(("order", "delivery", "refund", "customer"), ("read", "update", "flag"))
}
_PARAMETERS: dict[str, object] = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}


def _question(order: int) -> str:
    return f"My {_GOODS[order % len(_GOODS)]} arrived {_TROUBLES[order % len(_TROUBLES)]} (order {order}). What now?"


class Shop:
    def __init__(self, url: str, release: Release) -> None:
        self._release = release
        # trust_env=False keeps loopback traffic away from the user's proxy.
        self._anthropic = anthropic.Anthropic(
            base_url=url, api_key="demo", http_client=anthropic.DefaultHttpxClient(trust_env=False)
        )
        self._openai = openai.OpenAI(
            base_url=f"{url}/v1", api_key="demo", http_client=openai.DefaultHttpxClient(trust_env=False)
        )

    def close(self) -> None:
        self._anthropic.close()
        self._openai.close()

    def refund_agent(self, order: int, steps: int) -> None:
        """A tool loop with no cache markers. The simulated model picks no tools, so they are taken in order."""
        tools: list[ToolParam] = [
            {"name": name, "description": text, "input_schema": _PARAMETERS} for name, text in _TOOLS.items()
        ]
        system = f"You settle refunds for an outdoor shop.\n{_HANDBOOK}"
        messages: list[MessageParam] = [{"role": "user", "content": _question(order)}]
        for step, name in enumerate(list(_TOOLS)[:steps]):
            self._anthropic.messages.create(model=CLAUDE, max_tokens=300, system=system, tools=tools, messages=messages)
            call_id = f"toolu_{step}"
            result = json.dumps([{"tool": name, "day": day, "state": "in transit"} for day in range(12)])
            messages += [
                {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": name, "input": {}}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
            ]

    def support_chat(self, order: int) -> None:
        clock = {self._release.clock: f"\nThe time is {datetime.now().isoformat()}."}
        system = f"You answer the customers of an outdoor shop.{clock.get('system prompt', '')}\n{_HANDBOOK}"
        with self._anthropic.messages.stream(
            model=CLAUDE,
            max_tokens=300,
            system=[{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
            messages=[{"role": "user", "content": _question(order) + clock.get("last message", "")}],
        ) as stream:
            stream.until_done()

    def order_search(self, order: int) -> None:
        tools: list[ChatCompletionFunctionToolParam] = [
            {"type": "function", "function": {"name": name, "description": text, "parameters": _PARAMETERS}}
            for name, text in _TOOLS.items()
        ]
        if self._release.shuffles_tools:
            random.Random(order).shuffle(tools)
        messages: list[ChatCompletionMessageParam] = [
            {"role": "system", "content": f"You find the order that a customer means.\n{_HANDBOOK}"},
            {"role": "user", "content": _question(order)},
        ]
        self._openai.chat.completions.create(model=GPT, tools=tools, messages=messages)

    def daily_digest(self) -> None:
        """A chat stream that does not ask for usage, so the provider sends none."""
        messages: list[ChatCompletionMessageParam] = [{"role": "user", "content": "Sum up today's complaints."}]
        list(self._openai.chat.completions.create(model=GPT, messages=messages, stream=True))
