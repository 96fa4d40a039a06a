"""A program that knows nothing of cachemeter. Its SDKs take their addresses and keys from the environment."""

import anthropic
import openai

SYSTEM = "Answer in one short sentence, and be polite. " * 200
QUESTION = {"role": "user", "content": "Hello"}

for _ in range(2):
    system = [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral"}}]
    anthropic.Anthropic().messages.create(model="claude-sonnet-4-6", max_tokens=9, system=system, messages=[QUESTION])
    openai.OpenAI().chat.completions.create(model="gpt-4.1", messages=[{"role": "system", "content": SYSTEM}, QUESTION])
