"""A small application over the simulated provider."""

import json

from tests.support import CLAUDE, prose, simulated

SYSTEM = prose("system", 8000)


def user(*content):
    return {"role": "user", "content": content[0] if isinstance(content[0], str) else list(content)}


def assistant(*content):
    return {**user(*content), "role": "assistant"}


def conversation(turns, seed="chat", characters=600):
    """The messages of a chat's `turns`-th request."""
    return [(assistant if i % 2 else user)(prose(f"{seed} {i}", characters)) for i in range(2 * turns - 1)]


def marker_places(body):
    """Each `cache_control` in a request, in cache order, as (field, index, block, ttl)."""
    found = []
    for field in "tools", "system", "messages":
        for index, element in enumerate(body[field] if isinstance(body.get(field), list) else []):
            blocks = element["content"] if field == "messages" else [element]
            for number, block in enumerate(blocks if isinstance(blocks, list) else []):
                if "cache_control" in block:
                    found.append((field, index, number, block["cache_control"].get("ttl", "5m")))
    return found


class Agent:
    def __init__(self, provider=None):
        self.transport = simulated(provider)
        self.provider = self.transport.provider
        self.claude, self.openai = self.transport.client("anthropic"), self.transport.client("openai")

    def ask(self, messages=None, system=SYSTEM, model=CLAUDE, **request):
        """Returns the provider's own account of the call."""
        self.claude.messages.create(
            model=model, max_tokens=9, system=system, messages=messages or conversation(1), **request
        )
        return self.provider.ledger[-1]

    @property
    def sent(self):
        return json.loads(self.transport.requests[-1].content)

    @property
    def marked(self):
        return [place[:2] for place in marker_places(self.sent)]
