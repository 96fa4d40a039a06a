"""`cachemeter compare` and `cachemeter baseline`, over the simulated provider."""

import json
import re
import time
from datetime import UTC, datetime

import pytest

import cachemeter
from cachemeter import Price, compare, write_baseline
from cachemeter.cli import main
from tests.agent import Agent, user
from tests.logs import support as logs
from tests.records.support import TOOLS, ask, files, lines, worker
from tests.support import CLAUDE, GPT, MARK, chat_usage, prose, text_block, tool
from tests.test_prices import chat

RULES = [prose(f"rule {number}", 400) for number in range(20)]
SYSTEM = "\n".join(RULES)
LIMITS = "--max-hit-rate-drop", "0", "--max-cost-rise", "0%", "--max-input-cost-rise", "0", "--fail-on-new-cause"


def steady(_):
    return {}


def with_a_clock(_):
    return {"system": f"{RULES[0]}\nIt is {datetime.fromtimestamp(time.time(), UTC):%FT%TZ}.\n{SYSTEM}"}


@pytest.fixture
def run(tmp_path, clock, monkeypatch):
    """Six calls at each site, on a cold cache. A site is a function from a call's number to how its request differs."""
    monkeypatch.chdir(tmp_path)

    def run(folder, release=None, **sites):
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"service.version={release}" if release else "")
        agent = Agent()
        with worker(tmp_path / folder):
            for site, request in sites.items():
                for call in range(6):
                    clock.now += 10
                    usual = {"messages": [user(f"Question {call}?")], "system": SYSTEM, "tools": TOOLS}
                    own = usual | request(call)
                    ask(agent, site=site, **own | {"tools": [tool(site if site == "search" else "z"), *own["tools"]]})
        clock.now += 86_400
        return agent.provider.ledger

    return run


@pytest.fixture
def command(capsys):
    def command(*arguments):
        code = main(list(arguments))
        out, err = capsys.readouterr()
        return code, " ".join((out + err).split())

    return command


def edits(site):
    return [(each.path, each.change) for each in site.prompt_changes]


def test_a_bad_release_is_found_with_its_site_cause_and_block(run, command):
    run("records", "0.9", answer=with_a_clock)
    run("records", "1.0", answer=steady, search=steady)
    run("records", "1.1", answer=with_a_clock, search=steady)
    comparison = compare("records", releases=("1.0", "1.1"))
    assert comparison == compare("records") and comparison.passed is None
    answer, search = comparison.sites
    rows = cachemeter.read_report("records").rows
    for calls, figure in (rows[6:12], "before"), (rows[18:24], "after"):
        read, whole = (sum(getattr(row, name).value for row in calls) for name in ("read_tokens", "input_tokens"))
        assert getattr(answer.hit_rate, figure).value == pytest.approx(read / whole)
        total = sum(row.spent_usd.value + row.output_usd.value for row in calls)
        assert getattr(answer.total_usd_per_call, figure).value == pytest.approx(total / 6)
    assert answer.hit_rate.change.value < -0.5 and answer.spent_usd_per_call.change.value > 0
    assert [(miss.cause, miss.path) for miss in answer.new_causes] == [("system-changed", "system[0]")]
    assert edits(answer) == [("system[0]", "now-varies")]
    assert (search.hit_rate.change.value, search.new_causes, search.prompt_changed.value) == (0, (), False)
    assert compare("records", releases=("0.9", "1.0")).sites[-1].gone_causes == ("system-changed",)

    code, text = command("compare", "records", "--json", "out.json", *LIMITS)
    assert code == 1 and "system[0] now varies (a timestamp in line 2" in text
    with open("out.json") as file:
        stored = json.load(file)
    assert [(each["site"], each["is_unknown"]) for each in stored["failures"]] == [("answer", False)] * 4
    assert command("compare", "records")[0] == command("compare", "records", "--ignore", "answer", *LIMITS)[0] == 0


def test_a_limit_is_in_points_or_percent(run):
    run("old", answer=steady)
    run("new", answer=with_a_clock)
    (site,) = compare("old", "new").sites
    for limit, worsening in (
        ("max_hit_rate_drop", -site.hit_rate.change.value),
        ("max_cost_rise", site.total_usd_per_call.change.value / site.total_usd_per_call.before.value),
        ("max_input_cost_rise", site.spent_usd_per_call.change.value / site.spent_usd_per_call.before.value),
    ):
        verdicts = [compare("old", "new", **{limit: 100 * worsening + margin}).passed for margin in (-0.1, 0.1)]
        assert verdicts == [False, True]
        assert compare("new", "old", **{limit: 0}).passed


def test_periods(run, clock, command):
    run("records", answer=steady)
    deploy = datetime.fromtimestamp(clock.now, UTC)
    run("records", answer=with_a_clock)
    by_time = compare("records", periods=((None, deploy), (deploy, None)))
    assert [(site.calls_before, site.calls_after, site.has_new_causes.value) for site in by_time.sites] == [
        (6, 6, True)
    ]
    assert compare("records", periods=("..36h", "36h..")).sites == by_time.sites
    assert command("compare", "records", "--periods", "3d..36h", "yesterday", *LIMITS)[0] == 1


def test_the_one_miss_of_a_deploy_is_no_new_cause_and_hides_none(run, clock):
    for release, request in ("1", steady), ("2", lambda _: {"system": f"{SYSTEM}\nBe brief."}), ("3", with_a_clock):
        run("records", release, answer=request)
        clock.now -= 86_400
    assert cachemeter.read_report("records").rows[6].miss_cause == "system-changed"
    assert [compare("records", releases=pair, fail_on_new_cause=True).passed for pair in (("1", "2"), ("2", "3"))] == [
        True,
        False,
    ]


def test_unmarked_prompts_are_a_cause_though_each_repeats_one_of_the_release_before(tmp_path, clock, monkeypatch):
    agent = Agent()
    for release, marker in ("1", MARK), ("2", {}), ("3", {}):
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"service.version={release}")
        with worker(tmp_path), cachemeter.turn("answer"):
            for call in range(6):
                clock.now += 10
                agent.ask([user(prose(f"question {call}", 900))], [text_block(SYSTEM, **marker)])
    (removed,), (still_missing,) = (compare(tmp_path, releases=pair).sites for pair in (("1", "2"), ("2", "3")))
    assert [miss.cause for miss in removed.new_causes] == ["not-marked"]
    assert (still_missing.new_causes, still_missing.gone_causes) == ((), ())


EDITS = {
    "a longer line": (lambda _: {"system": SYSTEM.replace(RULES[6], RULES[6] + " More.")}, [("system[0]", "edited")]),
    "a new tool": (lambda _: {"tools": [TOOLS[0], tool("new", 50), *TOOLS[1:]]}, [("tools[2]", "added")]),
    "an edited tool": (lambda _: {"tools": [*TOOLS[:3], tool("d", 990)]}, [("tools[4]", "edited")]),
    "shuffled tools": (lambda call: {"tools": TOOLS[call % 4 :] + TOOLS[: call % 4]}, [("order", "now-varies")]),
    "a setting": (lambda _: {"tool_choice": {"type": "any"}}, [("tool_choice", "added")]),
    "a model": (lambda _: {"model": "claude-opus-4-6"}, [("model", "edited")]),
    "a marker": (lambda _: {"cache_control": None}, [("markers", "edited")]),
    "a template": (
        lambda call: {"messages": [user(text_block(prose("template", 3000)), text_block(f"Question {call}?"))]},
        [("messages[0]", "added")],
    ),
    "long questions": (lambda call: {"messages": [user(prose(call, 3000))]}, []),
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_block_that_changed_is_named_under_one_key_or_against_a_baseline(run, edit):
    request, expected = EDITS[edit]
    run("records", "1", answer=steady)
    run("records", "2", answer=request)
    write_baseline("baseline.json", "records", release="1")
    run("ci", answer=request)
    assert edits(*compare("records").sites) == edits(*compare("baseline.json", "ci").sites) == expected


def test_an_edit_that_keeps_the_size_is_seen_under_one_key_and_else_unknown(run):
    def edited(_):
        return {"system": SYSTEM.replace(RULES[6], RULES[6].upper())}

    run("records", "1", answer=steady)
    run("records", "2", answer=edited)
    run("another-key", "3", answer=edited)
    assert compare("records").sites[0].prompt_changes[0].detail.startswith("from line 7,")
    across = compare("records", "another-key", releases=("1", "3"))
    assert not across.sites[0].prompt_changed.is_known and "keeps a size" in " ".join(str(across).split())


def test_a_baseline_is_safe_to_commit_and_holds_under_a_new_key(run, command, tmp_path):
    for folder in "first", "second":
        with cachemeter.turn(tags={"tenant": "secret-tenant"}):
            run(folder, answer=with_a_clock, search=steady)
        assert command("baseline", folder, "-o", f"{folder}.json")[0] == 0
    assert lines(*files(tmp_path / "first"))[0]["key"] != lines(*files(tmp_path / "second"))[0]["key"]
    stored = (tmp_path / "first.json").read_text()
    assert stored == (tmp_path / "second.json").read_text()  # so nothing in it depends on the key or the time
    assert "secret" not in stored and not any(word in stored for word in SYSTEM.split() if len(word) > 6)
    assert command("compare", "first.json", "second", *LIMITS)[0] == 0

    run("same-size", answer=with_a_clock, search=lambda _: {"system": SYSTEM.upper()})
    write_baseline("same-size.json", "same-size")
    outlines = [
        json.loads(text)["sites"]["search"]["prompt"] for text in (stored, (tmp_path / "same-size.json").read_text())
    ]
    assert outlines[0] == outlines[1]  # so no guess at the text can be tested

    run("worse", answer=with_a_clock, search=with_a_clock)
    code, text = command("compare", "first.json", "worse", *LIMITS)
    assert code == 1 and "search: it has new causes of misses: system-changed" in text and "answer:" not in text


def test_new_and_vanished_sites_are_shown_and_a_rename_does_not_escape(run):
    run("old", answer=steady)
    run("renamed", reply=steady)
    run("renamed-and-worse", reply=with_a_clock)
    comparison = compare("old", "renamed", max_hit_rate_drop=1)
    assert comparison.passed and re.search(r"answer .* vanished", str(comparison))
    assert [(site.site, site.presence, site.hit_rate.change.is_known) for site in comparison.sites] == [
        ("reply", "new", False),
        ("answer", "vanished", False),
    ]
    assert [each.site for each in compare("old", "renamed-and-worse", max_hit_rate_drop=1).failures] == ["all sites"]


def record_usage(folder, usages, **options):
    with worker(folder, **options) as telemetry, cachemeter.turn("answer"):
        for usage in usages:
            chat(telemetry, usage, GPT)


HIT, NO_COUNT = chat_usage(1000, 900), {"prompt_tokens": 1000, "completion_tokens": 5}


@pytest.mark.parametrize("limit", ["max_hit_rate_drop", "max_cost_rise", "max_input_cost_rise"])
@pytest.mark.parametrize("usages", [[None] * 4, [HIT, None], [NO_COUNT] * 4, [HIT, NO_COUNT], [*[HIT] * 30, NO_COUNT]])
def test_an_unknown_figure_never_passes(tmp_path, clock, usages, limit):
    record_usage(tmp_path / "old", [HIT] * 4)
    record_usage(tmp_path / "new", usages)
    comparison = compare(tmp_path / "old", tmp_path / "new", **{limit: 1})
    assert [each.is_unknown for each in comparison.failures] == [True] and "Failed" in str(comparison)
    assert comparison.sites[0].hit_rate.change.is_known == (len(usages) > 20)


def test_a_range_passes_when_all_of_it_does(tmp_path, clock):
    record_usage(tmp_path / "old", [HIT] * 4)
    record_usage(tmp_path / "new", [*[HIT] * 9, NO_COUNT])
    assert [compare(*sorted(tmp_path.iterdir())[::-1], max_hit_rate_drop=each).passed for each in (8, 9)] == [
        False,
        True,
    ]


def test_unpriced_output_and_undiagnosed_calls_do_not_pass(tmp_path, clock):
    record_usage(tmp_path / "one", [HIT], prices={GPT: Price(1, 0.1), CLAUDE: Price(1)})
    both = tmp_path / "one", tmp_path / "one"
    assert compare(*both, max_input_cost_rise=0).passed
    assert "no-output-rate" in compare(*both, max_cost_rise=50).failures[0].why
    assert compare(*both, fail_on_new_cause=True).failures[0].is_unknown


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("compare records", "fewer than two; the records have 1.0"),
        ("compare records --releases 1.0 1.2", "release 1.2 has no calls; the records have 1.0"),
        ("compare records --periods 2d 1d", "'2d' is not a period"),
        ("compare records --periods 1d..2d today", "the period is empty"),
        ("compare records records records", "give two paths"),
        ("compare base.json empty", "empty has no calls"),
        ("compare base.json absent", "'absent' is not a file or a folder"),
        ("compare base.json", "is a baseline, where records are needed"),
        ("compare cut.json records", "damaged baseline"),
        ("compare later.json records", "version 2"),
        ("compare base.json records --json base.json", "would overwrite"),
        ("compare base.json records --max-cost-rise inf", "must be a number"),
        ("baseline records -o notes.txt", "not overwritten"),
        ("baseline empty -o base.json", "empty has no calls"),
    ],
)
def test_a_mistake_is_refused(tmp_path, clock, monkeypatch, command, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=1.0")
    record_usage(tmp_path / "records", [HIT])
    write_baseline("base.json", "records")
    stored = (tmp_path / "base.json").read_text()
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("Notes")
    (tmp_path / "cut.json").write_text(stored[:100])
    (tmp_path / "later.json").write_text('{"cachemeter_baseline": 2}')
    code, text = command(*arguments.split())
    assert code == 2 and complaint in text
    assert (tmp_path / "base.json").read_text() == stored


def test_logs_are_compared_at_the_prices_given(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name, has_a_clock in ("old", False), ("new", True):
        logs.save(tmp_path / name, map(logs.plain_entry, logs.chat(clock=has_a_clock)))
    (tmp_path / "m.toml").write_text(f'[prices."{CLAUDE}"]\ninput = 30\nread = 3\nwrite = 37.5')
    listed = compare("old", "new").overall.spent_usd_per_call
    own = compare("old", "new", prices={CLAUDE: Price(30, 3, 37.5)}).overall.spent_usd_per_call
    assert (own.before.value, own.after.value) == pytest.approx((10 * listed.before.value, 10 * listed.after.value))
    assert command("baseline", "old", "-o", "b.json", "--models", "m.toml")[0] == 0
    code, text = command("compare", "b.json", "new", "--models", "m.toml")
    assert code == 0 and f"${own.before.value:.4f} -> ${own.after.value:.4f}" in text
    (tmp_path / "m.toml").write_text('[prices.ours]\ninput = "2"')
    code, text = command("compare", "old", "new", "--models", "m.toml")
    assert code == 2 and "the prices of 'ours'" in text


def test_a_baseline_whose_keys_were_reordered_still_opens(run, tmp_path):
    run("records", answer=steady)
    write_baseline("b.json", "records")
    stored = json.loads((tmp_path / "b.json").read_text())
    stored["sites"] |= {f"site {number}": stored["sites"]["answer"] for number in range(200)}
    (tmp_path / "b.json").write_text(json.dumps(dict(reversed(stored.items())), indent=4))
    assert len(compare("b.json", "records").sites) == 201


def test_a_side_that_could_not_be_read_says_why(run, tmp_path, command):
    run("records", answer=steady)
    (tmp_path / "report.json").write_text(cachemeter.read_report("records").to_json())
    code, text = command("compare", "report.json", "records")
    assert code == 2 and "in no log format that cachemeter reads" in text
