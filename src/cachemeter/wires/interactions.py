"""Gemini Interactions. Its cache takes no markers."""

from typing import Any

from ..model.blocks import ASSISTANT, SYSTEM, USER
from ..model.usage import Usage, count_usage
from .base import Reading, Wire, listed, mapping
from .fields import NO_PART_OF_THE_PROMPT, add_other_fields, label_message
from .gemini import media_tokens, with_thoughts
from .parts import add_content, add_tools
from .prompt import Json, Prompt

_HELD_ON_SERVER = ("previous_interaction_id", "cached_content", "continuation_token", "agent")
_KNOWN_FIELDS = NO_PART_OF_THE_PROMPT | {
    "tools", "system_instruction", "input", "generation_config", "tool_choice", "labels", *_HELD_ON_SERVER,
}  # fmt: skip
_MODEL_STEPS = ("model_output", "thought", "_call")


class InteractionsWire(Wire):
    name = "interactions"

    def operation(self, body: Json) -> str:
        return "generate_content"

    def read_prompt(self, body: Json) -> Prompt:
        prompt, given = Prompt(body), body.get("input")
        add_tools(prompt, body.get("tools"))
        add_content(prompt, SYSTEM, body.get("system_instruction"))
        prompt.hold(*map(body.get, _HELD_ON_SERVER))
        for step in [given] if isinstance(given, (str, dict)) else listed(given):
            prompt.message_starts.append(len(prompt.values))
            fields = mapping(step)
            by_model = fields.get("role") == "model" or str(fields.get("type")).endswith(_MODEL_STEPS)
            content = step if isinstance(step, str) else fields.get("content") or [step]
            if len(fields) > 2 and fields.get("content"):
                label_message(prompt, fields)
            add_content(prompt, ASSISTANT if by_model else USER, content)
        prompt.add_settings("messages", tool_choice=mapping(body.get("generation_config")).get("tool_choice"))
        add_other_fields(prompt, {**mapping(body.get("generation_config")), **body}, _KNOWN_FIELDS)
        return prompt.seal()

    def read_event(self, reading: Reading, event: Json) -> None:
        interaction = mapping(event.get("interaction")) or event
        if event.get("error") or interaction.get("status") == "failed":
            reading.failed = True
        reading.id = interaction.get("id") or reading.id
        reading.model = interaction.get("model") or reading.model
        reading.tier = interaction.get("service_tier") or reading.tier
        if usage := mapping(interaction.get("usage") or mapping(event.get("metadata")).get("total_usage")):
            reading.merge_usage(usage)
            reading.several_passes |= bool(usage.get("total_tool_use_tokens"))
            reading.is_partial = not interaction.get("usage")
        if status := interaction.get("status"):
            reading.is_partial = status == "in_progress"

    def read_usage(self, usage: Json) -> Usage:
        return count_usage(
            usage.get("total_input_tokens"),
            usage.get("total_cached_tokens"),
            inclusive=True,
            output=with_thoughts(usage.get("total_output_tokens"), usage.get("total_thought_tokens")),
            audio=media_tokens(usage.get("input_tokens_by_modality"), "tokens").get("audio"),
        ).with_output_kinds(media_tokens(usage.get("output_tokens_by_modality"), "tokens"))

    def price_context(self, reading: Reading, body: Json) -> tuple[Any, Any, Any]:
        return reading.tier or body.get("service_tier"), None, None


INTERACTIONS = InteractionsWire()
