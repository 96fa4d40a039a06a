"""Faults around the content: markers, size, time, settings and the provider itself."""

from dataclasses import replace

from benchmarks.misses.scenario import Author, Scenario, Step
from benchmarks.prompts import Call, Prompt, user
from cachemeter.simulator.models import SECONDS


def cold_start(author: Author) -> Scenario:
    prompts = author.conversation(author.head())
    if author.writer.chance(0.5):
        return Scenario("new conversation", author.steps(prompts[:1]))
    return Scenario("arrives part-way", author.steps(prompts[-1:]))


def below_minimum(author: Author) -> Scenario:
    writer, minimum = author.writer, author.target.rules.minimum
    head = Prompt(system=(writer.text(minimum // 4, minimum * 2 // 3),))
    prompts = [head.then(writer.question()) for _ in range(writer.between(2, 5))]
    return Scenario("short system prompt", [Step(Call(prompt, prompt.ends("system"))) for prompt in prompts])


def not_marked(author: Author) -> Scenario:
    writer, head = author.writer, author.head()
    if writer.chance(0.6):
        control = author.steps(author.conversation(head))
        faulty = [replace(step, call=Call(step.call.prompt, implicit_breakpoint=False)) for step in control]
        return Scenario("no markers", faulty, control)
    prompts = [head.then(writer.question()) for _ in range(writer.between(2, 5))]
    return Scenario(
        "only the changing tail marked",
        [Step(Call(prompt, prompt.ends("tail"))) for prompt in prompts],
        [Step(Call(prompt, prompt.ends("system", "tail"))) for prompt in prompts],
    )


def expired(author: Author) -> Scenario:
    rules = author.target.rules
    # Automatic caches publish no exact lifetime, so their pause is beyond any of the documented ones.
    lifetime = 3600 if rules.style == "automatic" else SECONDS[rules.lifetime]
    earlier, (first, *rest) = _interrupted_conversation(author)
    pause = replace(first, gap=lifetime * author.writer.random.uniform(1.02, 3))
    return Scenario("pause", [*earlier, pause, *rest], [*earlier, first, *rest])


def unexplained(author: Author) -> Scenario:
    earlier, (first, *rest) = _interrupted_conversation(author)
    return Scenario("evicted", [*earlier, replace(first, after_eviction=True), *rest], [*earlier, first, *rest])


def model_changed(author: Author) -> Scenario:
    earlier, later = _interrupted_conversation(author)
    switched = [replace(step, call=replace(step.call, model=author.target.other_model)) for step in later]
    return Scenario("switched part-way", earlier + switched, earlier + later)


def settings_changed(author: Author) -> Scenario:
    setting = author.writer.random.choice(list(author.target.settings))
    plain = author.steps(author.conversation(author.head()))
    with_setting = [replace(step, call=replace(step.call, setting=setting)) for step in plain]
    if author.writer.chance(0.5):
        return Scenario(f"{setting} added", [*plain[:-1], with_setting[-1]], plain)
    return Scenario(f"{setting} removed", [*with_setting[:-1], plain[-1]], with_setting)


def lookback_exceeded(author: Author) -> Scenario:
    writer, prompts = author.writer, author.conversation(author.head())
    # The direct API counts parallel tool calls as one position.
    if author.target.name != "anthropic" and writer.chance(0.6):
        variant, turn = "parallel tool calls", writer.tool_round(prompts[-1].tools, writer.between(11, 30), high=150)
    else:
        attachments = [writer.text(10, 100) for _ in range(writer.between(21, 50))]
        variant, turn = "many attachments", (writer.reply(), user(*attachments))
    *earlier, wide = author.steps([*prompts, prompts[-1].then(*turn)])
    bridged = replace(wide.call, marks=wide.call.marks | prompts[-1].ends("tail"))
    return Scenario(variant, [*earlier, wide], [*earlier, replace(wide, call=bridged)])


def concurrent_write(author: Author) -> Scenario:
    writer, head = author.writer, author.head()
    document, earlier = writer.text(800, 5000), author.neighbour(head)
    variant = writer.random.choice(("fan-out", "duplicate"))
    questions = [writer.text(10, 80), writer.text(10, 80)] if variant == "fan-out" else [writer.text(10, 80)] * 2
    marks = head.ends("system") | {len(head.blocks)}
    first, second = (Step(Call(head.then(user(document, question)), marks)) for question in questions)
    overlapping = replace(second, gap=writer.random.uniform(0.01, 1.5), overlaps_previous=True)
    return Scenario(variant, [*earlier, first, overlapping], [*earlier, first, second])


def _interrupted_conversation(author: Author) -> tuple[list[Step], list[Step]]:
    """A conversation's calls before some event, and the calls after it, which end with its next turn."""
    head = author.head()
    *earlier, last = author.steps(author.conversation(head))
    return earlier, [*author.neighbour(head), last]
