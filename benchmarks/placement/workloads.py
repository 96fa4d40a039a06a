"""Shapes of traffic. A seed decides each one's sizes, interleaving and timing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, cycle, islice

from benchmarks.prompts import Message, Prompt, assistant, user
from benchmarks.writer import Writer

Shape = Callable[[Writer], Iterator[Prompt]]


@dataclass(frozen=True)
class Arrival:
    seconds: float
    prompt: Prompt
    process: int
    conversation: int | None = None
    """Only a real trace says."""


@dataclass(frozen=True)
class Workload:
    shape: Shape
    pause_chance: float = 0.0
    """How often the gap before a call is longer than the cache's lifetime."""
    processes: int = 1

    def arrivals(self, seed: str, lifetime: float) -> list[Arrival]:
        writer = Writer(seed)
        pace = writer.random.uniform(0.02, 0.08)
        seconds, arrivals = 0.0, []
        for prompt in islice(self.shape(writer), writer.between(60, 100)):
            gap = (1.1, 4.0) if writer.chance(self.pause_chance) else (pace / 10, pace)
            seconds += lifetime * writer.random.uniform(*gap)
            arrivals.append(Arrival(seconds, prompt, writer.random.randrange(self.processes)))
        return arrivals


def interleave(writer: Writer, start: Callable[[], Iterator[Prompt]]) -> Iterator[Prompt]:
    """Keep a few conversations going, starting a new one whenever one ends."""
    live = [start() for _ in range(writer.between(2, 6))]
    while True:
        index = writer.random.randrange(len(live))
        if prompt := next(live[index], None):
            yield prompt
        else:
            live[index] = start()


def agent_head(writer: Writer) -> Prompt:
    return Prompt(writer.tools(writer.between(4, 14)), (writer.text(600, 3500),))


def agent_loops(writer: Writer) -> Iterator[Prompt]:
    head = agent_head(writer)
    return interleave(writer, lambda: writer.agent_loop(head, writer.between(5, 16)))


def one_off_documents(writer: Writer) -> Iterator[Prompt]:
    head, size = Prompt(system=(writer.text(1200, 4000),)), writer.between(1500, 6000)
    return (head.then(user(writer.text(size // 2, size))) for _ in count())


def few_shot_examples(writer: Writer) -> Iterator[Prompt]:
    head = Prompt(system=(writer.text(50, 500),))
    for _ in range(writer.between(5, 14)):
        head = head.then(user(writer.text(200, 500)), assistant(writer.text(20, 150)))
    return (head.then(user(writer.text(200, 900))) for _ in count())


def questions_per_document(writer: Writer) -> Iterator[Prompt]:
    head = Prompt(system=(writer.text(100, 1800),))

    def ask_about_a_document() -> Iterator[Prompt]:
        document = writer.text(2000, 8000)
        return (head.then(user(document, writer.text(10, 120))) for _ in range(writer.between(2, 8)))

    return interleave(writer, ask_about_a_document)


def retrieval_chat(writer: Writer) -> Iterator[Prompt]:
    head = Prompt(system=(writer.text(800, 2500),))

    def conversation() -> Iterator[Prompt]:
        history = head
        for _ in range(writer.between(4, 12)):
            question = writer.text(10, 80)
            yield history.then(user(*(writer.text(300, 900) for _ in range(writer.between(2, 5))), question))
            history = history.then(user(question), assistant(writer.text(150, 500)))

    return interleave(writer, conversation)


def with_clock(place: Callable[[str, str], tuple[str, ...]]) -> Shape:
    def shape(writer: Writer) -> Iterator[Prompt]:
        for tick, prompt in enumerate(agent_loops(writer)):
            clock = f"The time is 2027-01-01T09:{tick // 6:02}:{tick % 6}{writer.between(0, 9)}Z.\n"
            yield replace(prompt, system=place(prompt.system[0], clock))

    return shape


def sliding_window(writer: Writer) -> Iterator[Prompt]:
    head, window = Prompt(system=(writer.text(1100, 3000),)), 2 * writer.between(3, 8) + 1

    def conversation() -> Iterator[Prompt]:
        for prompt in writer.chat(head, writer.between(20, 40)):
            yield replace(prompt, messages=prompt.messages[-window:])

    return interleave(writer, conversation)


def several_tenants(writer: Writer) -> Iterator[Prompt]:
    tools = writer.tools(writer.between(0, 10))
    heads = [Prompt(tools, (writer.text(1200, 4000),)) for _ in range(writer.between(4, 12))]
    popularity = [1 / rank for rank in range(1, len(heads) + 1)]
    return interleave(writer, lambda: writer.chat(writer.random.choices(heads, popularity)[0], writer.between(1, 4)))


def wide_turns(writer: Writer) -> Iterator[Prompt]:
    head = agent_head(writer)

    def wide_turn() -> tuple[Message, Message]:
        width = writer.between(12, 30)
        if writer.chance(0.5):
            return writer.tool_round(head.tools, width, high=150)
        # Anthropic's direct API counts parallel tool calls as one position, but each attachment as its own.
        return writer.reply(), user(*(writer.text(15, 150) for _ in range(2 * width)))

    def conversation() -> Iterator[Prompt]:
        prompt = head.then(writer.question())
        for _ in range(writer.between(4, 9)):
            yield prompt
            prompt = prompt.then(*wide_turn())

    return interleave(writer, conversation)


def nothing_repeats(writer: Writer) -> Iterator[Prompt]:
    return (Prompt(system=(writer.text(1100, 3000),)).then(user(writer.text(100, 2000))) for _ in count())


def in_rounds(writer: Writer, start: Callable[[], Iterator[Prompt]]) -> Iterator[Prompt]:
    """A batch of conversations that start together and advance in step."""
    while True:
        for turns in zip(*(start() for _ in range(writer.between(6, 12))), strict=False):
            yield from turns


def loops_in_rounds(writer: Writer) -> Iterator[Prompt]:
    head, length = agent_head(writer), writer.between(4, 8)
    return in_rounds(writer, lambda: writer.agent_loop(head, length))


def tenants_in_rounds(writer: Writer) -> Iterator[Prompt]:
    heads = [Prompt(system=(writer.text(1200, 4000),)) for _ in range(writer.between(5, 10))]
    return (head.then(writer.question()) for head in cycle(heads))


def many_tenants(writer: Writer) -> Iterator[Prompt]:
    """All of them start before any comes back. Their system prompts may open with the same lines."""
    opening = writer.text(50, 400) + "\n" if writer.chance(0.5) else ""
    heads = [Prompt(system=(opening + writer.text(1200, 4000),)) for _ in range(writer.between(12, 25))]
    return (head.then(writer.question()) for head in cycle(heads))


def many_tenants_chatting(writer: Writer) -> Iterator[Prompt]:
    chats = [writer.chat(Prompt(system=(writer.text(1200, 4000),)), 100) for _ in range(writer.between(12, 25))]
    return (next(chat) for chat in cycle(chats))


def two_turn_chats(writer: Writer) -> Iterator[Prompt]:
    head = Prompt(system=(writer.text(1100, 2000),))

    def conversation() -> Iterator[Prompt]:
        first = head.then(user(writer.text(500, 2000)))
        return iter((first, first.then(writer.reply(), user(writer.text(1000, 3000)))))

    return interleave(writer, conversation)


def trimmed_in_steps(writer: Writer) -> Iterator[Prompt]:
    head, step = Prompt(system=(writer.text(1100, 3000),)), 2 * writer.between(3, 6)

    def conversation() -> Iterator[Prompt]:
        for prompt in writer.chat(head, writer.between(20, 40)):
            yield replace(prompt, messages=prompt.messages[max(len(prompt.messages) // step - 1, 0) * step :])

    return interleave(writer, conversation)


def passing_last_block(writer: Writer) -> Iterator[Prompt]:
    """Each request ends with a status block that the next one no longer has."""
    for prompt in agent_loops(writer):
        last = prompt.messages[-1]
        yield replace(
            prompt, messages=(*prompt.messages[:-1], replace(last, parts=(*last.parts, writer.text(20, 400))))
        )


def mixed(*shapes: Shape) -> Shape:
    def shape(writer: Writer) -> Iterator[Prompt]:
        streams = [each(writer) for each in shapes]
        return (next(writer.random.choice(streams)) for _ in count())

    return shape


def change_of_shape(before: Shape, after: Shape) -> Shape:
    def shape(writer: Writer) -> Iterator[Prompt]:
        yield from islice(before(writer), writer.between(25, 45))
        yield from after(writer)

    return shape


WORKLOADS = {
    "agent-loops": Workload(agent_loops),
    "one-off-documents": Workload(one_off_documents),
    "few-shot-examples": Workload(few_shot_examples),
    "questions-per-document": Workload(questions_per_document),
    "retrieval-chat": Workload(retrieval_chat),
    "clock-at-start": Workload(with_clock(lambda text, clock: (clock + text,))),
    "clock-at-end": Workload(with_clock(lambda text, clock: (text + clock,))),
    "clock-in-last-block": Workload(with_clock(lambda text, clock: (text, clock))),
    "sliding-window": Workload(sliding_window),
    "several-tenants": Workload(several_tenants),
    "far-apart": Workload(agent_loops, pause_chance=1.0),
    "bursts": Workload(agent_loops, pause_chance=0.1),
    "wide-turns": Workload(wide_turns),
    "nothing-repeats": Workload(nothing_repeats),
    "loops-then-documents": Workload(change_of_shape(agent_loops, one_off_documents)),
    "documents-then-loops": Workload(change_of_shape(one_off_documents, agent_loops)),
    "loops-in-rounds": Workload(loops_in_rounds),
    "tenants-in-rounds": Workload(tenants_in_rounds),
    "many-tenants": Workload(many_tenants),
    "many-tenants-chatting": Workload(many_tenants_chatting),
    "two-turn-chats": Workload(two_turn_chats),
    "trimmed-in-steps": Workload(trimmed_in_steps),
    "passing-last-block": Workload(passing_last_block),
    "loops-among-documents": Workload(mixed(agent_loops, one_off_documents)),
    "loops-on-8-processes": Workload(agent_loops, processes=8),
}
