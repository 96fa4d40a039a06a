"""Switching `apply` on is safe, and what it learns outlives the process. The simulated provider gives the bills."""

from dataclasses import replace

import pytest

from benchmarks.fleet.workers import Fleet, Job, Spread
from benchmarks.harness import START_OF_2027, Clock, instrumented
from benchmarks.pairs.script import HEAD, TAIL, Step
from benchmarks.pairs.stage import send_straight, send_through_sdk
from benchmarks.pairs.wires import WIRES
from benchmarks.placement import search
from benchmarks.prompts import Attachment, Prompt, user
from benchmarks.real import calibration
from benchmarks.writer import Writer
from cachemeter.live import runtime
from cachemeter.replay import lessons
from cachemeter.simulator import SimulatedProvider

CLAUDE, UNMARKED = WIRES["anthropic"], frozenset()


@pytest.fixture
def writer(request):
    return Writer(request.node.originalname, "prose")


def steps_of(prompts, seconds=5, marks=UNMARKED):
    return [Step(prompt, time=START_OF_2027 + seconds * at, marks=marks) for at, prompt in enumerate(prompts)]


def share(ledger):
    return sum(row.bill for row in ledger) / sum(row.input for row in ledger)


def without_us(steps):
    return send_straight(CLAUDE, steps, SimulatedProvider(clock := Clock()), clock)


def applied(steps, provider=None, clock=None, **options):
    clock = clock or Clock()
    with instrumented(clock, "apply", **options):
        return send_through_sdk(CLAUDE, steps, provider or SimulatedProvider(clock), clock)


def in_a_process_each(steps, **options):
    provider = SimulatedProvider(clock := Clock())
    return [applied([step], provider, clock, **options)[-1] for step in steps]


def on_workers(steps, count, **options):
    jobs = [Job("site", step) for step in steps]
    return Fleet(CLAUDE, Spread(count), None, jobs, chars_per_token=4, caching="apply", **options).play().ledger


def documents(writer, count):
    head = Prompt(system=(writer.text(1500, 1500),))
    return [head.then(user(writer.text(3000, 3000))) for _ in range(count)]


def test_a_search_finds_no_traffic_that_loses_more_than_the_docs_say():
    marked, unmarked = (
        [each for seed in range(50) if (each := search.try_traffic(CLAUDE, seed, marks_well=well))]
        for well in (True, False)
    )
    assert len(marked) > 10
    assert [each for each in marked if each.ratio > search.MOST_FOR_GOOD_MARKERS] == []
    assert [each for each in unmarked if each.prompts_wasted > search.MOST_PROMPTS_WASTED] == []
    assert max(each.ratio for each in unmarked) <= 1.25


@pytest.mark.parametrize("long_lifetime", [False, True])
@pytest.mark.parametrize("calls", [1, 2, 5, 30])
def test_an_application_that_marks_its_system_prompt_pays_nothing_for_new_documents(writer, calls, long_lifetime):
    steps = steps_of(documents(writer, calls), marks={HEAD})
    assert share(applied(steps, long_lifetime=long_lifetime)) == share(without_us(steps))


def test_one_chance_repeat_does_not_overrule_the_applications_markers(writer):
    prompts = documents(writer, 10)
    steps = steps_of([*prompts[:4], prompts[3], *prompts[4:]], marks={HEAD})
    assert share(applied(steps)) == share(without_us(steps))


@pytest.mark.parametrize("workers", [1, 4])
def test_conversations_that_the_application_leaves_unmarked_are_still_cached(writer, workers):
    head = Prompt(system=(writer.text(1500, 1500),))
    steps = steps_of([prompt for _ in range(5) for prompt in writer.chat(head, 20)], marks={HEAD})
    assert share(on_workers(steps, workers)) < 0.6 * share(without_us(steps))


def fan_outs(writer, batches):
    for batch in range(batches):
        document = writer.text(4000, 4000)
        for number in range(10):
            prompt = Prompt(system=("Answer from the document.",)).then(user(document, writer.text(20, 40)))
            yield Step(prompt, time=START_OF_2027 + 20 * batch, marks=UNMARKED, overlaps_previous=number > 0)


def test_calls_that_leave_together_do_not_all_write_and_soon_none_does(writer):
    ledger = applied(list(fan_outs(writer, 15)))
    assert [bool(row.write) for row in ledger[:10]] == [True] + [False] * 9
    assert not any(row.write for row in ledger[50:])
    assert share(ledger) < 1.01


def test_a_call_that_follows_a_slow_one_reads_what_that_wrote(writer):
    """The first call's response has started, which nobody sees of a call that does not stream."""
    first, second, *_ = fan_outs(writer, 1)
    provider = SimulatedProvider(clock := Clock())
    accept = provider.accept

    def accept_and_start(*request):
        pending = accept(*request)
        pending.start()
        return pending

    provider.accept = accept_and_start
    assert applied([first, replace(second, time=first.time + 4)], provider, clock)[1].read > 3900


@pytest.mark.parametrize("via", ["file", "url", "base64"])
def test_questions_on_a_pdf_read_it_whatever_its_bytes(writer, via):
    source = {"file": "file_0123", "url": "https://example.com/a.pdf", "base64": "JVBERi0xLjQK" * 20}[via]
    provider = SimulatedProvider(clock := Clock())
    provider.media_tokens[source] = 100_000
    prompts = [Prompt().then(user(Attachment("document", via, source), writer.text(20, 40))) for _ in range(10)]
    assert share(applied(steps_of(prompts), provider, clock)) < 0.22


def test_one_off_files_soon_stop_being_written_however_small_they_look(writer):
    head = Prompt(system=(writer.text(1500, 1500),))
    prompts = [head.then(user(Attachment("document", "file", f"file_{n}"), "Summarise.")) for n in range(10)]
    assert not any(row.write for row in applied(steps_of(prompts))[6:])


def short_chats(writer, count, turns):
    head = Prompt(system=(writer.text(1200, 1200),))
    for _ in range(count):
        prompt = head.then(user(writer.text(2000, 2000)))
        for _ in range(turns):
            yield prompt
            prompt = prompt.then(writer.reply(), writer.question())


def test_openings_stay_cached_when_other_workers_continue_them(writer):
    prompts = list(short_chats(writer, 100, 2))
    by_rule = share(without_us(steps_of(prompts, marks={HEAD, TAIL})))
    assert share(on_workers(steps_of(prompts), 6)) <= 1.05 * by_rule


def loops_with_pauses(writer, pause_every):
    head, now = Prompt(writer.tools(6), (writer.text(1200, 1200),)), START_OF_2027
    for _ in range(3):
        for number, prompt in enumerate(writer.agent_loop(head, 40), 1):
            now += 900 if number % pause_every == 0 else 10
            yield Step(prompt, time=now, marks=UNMARKED)


@pytest.mark.parametrize("workers", [1, 4])
def test_the_long_lifetime_is_found_where_pauses_pay_for_it(writer, workers):
    steps = list(loops_with_pauses(writer, 8))
    for_an_hour = share(without_us([replace(step, marks={HEAD, TAIL}, long_lifetime=True) for step in steps]))
    assert share(on_workers(steps, workers, long_lifetime=True)) < 1.1 * for_an_hour
    assert share(on_workers(steps, workers)) > 1.3 * for_an_hour


def test_nothing_is_written_for_a_long_lifetime_that_the_applications_short_marker_rules_out(writer):
    prompts = writer.agent_loop(Prompt(writer.tools(6), (writer.text(1500, 1500),)), 20)
    steps = steps_of(prompts, seconds=600, marks={HEAD})
    assert share(applied(steps, long_lifetime=True)) <= share(applied(steps))


def busy_chat(writer, count):
    """A third of the conversations go on, most of those within five minutes."""
    arrivals = []
    for number in range(count):
        prompt, now = Prompt().then(user(writer.text(1100, 1400))), START_OF_2027 + 3 * number
        while True:
            arrivals.append(Step(prompt, time=now, marks=UNMARKED))
            if not writer.chance(0.3):
                break
            prompt, now = prompt.then(writer.reply(), writer.question()), now + writer.random.uniform(20, 450)
    return sorted(arrivals, key=lambda step: step.time)


def test_on_a_busy_chat_the_chances_are_right_and_the_long_lifetime_costs_nothing(writer):
    steps, watcher, clock = busy_chat(writer, 500), calibration.Guesses(), Clock()
    with instrumented(clock, "apply", long_lifetime=True):
        runtime.current.feed.watchers.append(watcher)
        ledger = send_through_sdk(CLAUDE, steps, SimulatedProvider(clock), clock)
    predicted, real = calibration.mean(list(watcher.judged()))
    assert 0.15 < real < 0.25
    assert predicted == pytest.approx(real, abs=0.05)
    assert sum(row.write_long for row in ledger) < 0.01 * sum(row.input for row in ledger)
    assert share(ledger) < 1.02


def test_processes_of_one_call_learn_from_the_records_of_earlier_ones(writer, tmp_path):
    steps = steps_of(documents(writer, 16))
    assert all(row.write for row in in_a_process_each(steps))
    taught = in_a_process_each(steps, record=tmp_path)
    assert all(row.read and not row.write for row in taught[12:])


def test_they_keep_writing_what_other_processes_read(writer, tmp_path):
    ledger = in_a_process_each(steps_of(short_chats(writer, 16, 2)), record=tmp_path)
    assert [later.read for later in ledger[1::2]] == [opening.block_ends[-1] for opening in ledger[::2]]


def observed(steps, folder):
    with instrumented(clock := Clock(), "observe", record=folder):
        send_through_sdk(CLAUDE, steps, SimulatedProvider(clock), clock)


def test_calls_that_were_only_observed_teach_too(writer, tmp_path):
    *before, last = steps_of(documents(writer, 14))
    observed(before[:12], tmp_path)
    assert not applied([before[12], last], record=tmp_path)[1].write


def test_another_services_records_teach_nothing(writer, tmp_path, monkeypatch):
    steps = steps_of(documents(writer, 14))
    monkeypatch.setenv("OTEL_SERVICE_NAME", "another")
    observed(steps[:12], tmp_path)
    monkeypatch.setenv("OTEL_SERVICE_NAME", "ours")
    assert applied(steps[12:], record=tmp_path)[1].write


def test_a_start_reads_a_bounded_part_of_a_large_or_damaged_folder(writer, tmp_path, monkeypatch, caplog):
    steps = steps_of(documents(writer, 14))
    observed(steps[:12], tmp_path)
    (recorded,) = tmp_path.glob("*.jsonl")
    text = recorded.read_bytes()
    for number in range(2 * lessons.MOST_FILES):
        (tmp_path / f"20990101T000000-{number:012x}-1.jsonl").write_bytes(text[:-40] if number % 2 else b"\0\n" + text)
    told, sent = [], lessons.Tutor.sent
    monkeypatch.setattr(lessons.Tutor, "sent", lambda tutor, record: told.append(record) or sent(tutor, record))
    assert len(applied(steps[12:], record=tmp_path)) == 2
    assert 12 < len(told) <= 12 * (1 + lessons.MOST_BYTES // len(text))
    assert not caplog.records
