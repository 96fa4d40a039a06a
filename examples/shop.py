"""A support chat that knows nothing of cachemeter. The clock at the start of its prompt breaks the cache."""

from datetime import datetime

import anthropic

HANDBOOK = "\n".join(f"Rule {n}: refund orders of type {n * 7} within {14 + n % 30} days." for n in range(300))
client = anthropic.Anthropic()


def answer(question):
    system = f"You answer the customers of a shop.\n{HANDBOOK}"
    system = f"It is {datetime.now().isoformat()}.\n{system}"  # Delete this line to fix the cache.
    reply = client.messages.create(
        model="claude-sonnet-4-6",
        max_tokens=300,
        system=[{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
        messages=[{"role": "user", "content": question}],
    )
    return reply.content[0].text


if __name__ == "__main__":
    for order in range(10):
        print(answer(f"Where is order {order}?"))
