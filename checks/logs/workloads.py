"""The conversations that every emitter sends."""

from tests.support import CLAUDE, GPT, prose

CALLS = 4
MODELS = {"anthropic": CLAUDE, "openai": GPT}
KINDS = ("healthy", "clock", "unmarked", "streamed", "long")
RUNS = [(api, kind) for api in MODELS for kind in KINDS]
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
_EARLIER_TURNS_OF_A_LONG_ONE = 40  # more messages than a span has room for attributes


def calls(api, kind):
    """Each call's system prompt, and its turns so far: a question, a tool's result and an answer."""
    rules = "\n".join(prose(f"{api} {kind} {line}", 200) for line in range(50))
    earlier = _EARLIER_TURNS_OF_A_LONG_ONE if kind == "long" else 0
    turns = [[prose(f"{kind} {turn} {part}", 290) for part in range(3)] for turn in range(earlier + CALLS)]
    for number in range(CALLS):
        clock = f"It is 2027-01-04 10:00:{number:02}.\n" if kind == "clock" else ""
        yield {"system": clock + rules, "turns": turns[: earlier + number], "question": turns[earlier + number][0]}


def plan():
    return [{"api": api, "kind": kind, "model": MODELS[api], "calls": list(calls(api, kind))} for api, kind in RUNS]
