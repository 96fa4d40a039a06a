"""Record files: what they hold, how large they grow, and what a report makes of damaged ones."""

import base64
import gzip
import json
import random
import resource
import shutil
import signal
import stat

import pytest
from xxhash import xxh3_64_intdigest

import cachemeter
from cachemeter import RecordError, read_report
from cachemeter.replay import folder as record_folder
from tests.agent import SYSTEM, assistant, conversation, user
from tests.records.support import ask, causes, chat, files, lines, skipped, worker
from tests.support import CLAUDE, claude_usage, message, prose, replying, text_block, tool


@pytest.fixture
def recorded(tmp_path, agent, clock):
    """One file of six healthy calls, and their live report."""
    with worker(tmp_path / "records") as telemetry:
        chat(agent, 6, clock=clock)
    return *files(tmp_path / "records"), telemetry.recorder.report()


def test_files_are_the_owners_alone_and_hold_no_text_or_plain_fingerprint(tmp_path):
    client = replying(message(claude_usage(), text="SECRET")).client(
        "anthropic", api_key="SECRET", base_url="https://SECRET:SECRET@gateway.test/SECRET"
    )
    with worker(tmp_path / "new" / "records"):
        client.messages.create(
            model=CLAUDE,
            max_tokens=9,
            system="SECRET\n" * 900,
            tools=[tool("SECRET")],
            tool_choice={"type": "tool", "name": "SECRET"},
            messages=[user("SECRET")],
        )
    folder = tmp_path / "new" / "records"
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    (path,) = files(folder)
    (line,) = lines(path)
    stored = path.read_bytes() + b"".join(map(base64.b64decode, line["call"]["prompt"]["blocks"]))
    assert b"secret" not in stored.lower()
    assert (folder / "key").read_bytes() not in stored
    assert xxh3_64_intdigest(b"SECRET", 3).to_bytes(8, "little") not in stored
    assert (xxh3_64_intdigest(b"SECRET") >> 32).to_bytes(4, "little") not in stored


@pytest.mark.parametrize("has_a_clock", [False, True])
def test_a_line_is_small_and_does_not_grow_with_its_conversation(tmp_path, has_a_clock):
    client, messages = replying(message(claude_usage())).client("anthropic"), [user("Fix the bug.")]
    system = "\n".join(prose(line, 80) for line in range(200))
    with worker(tmp_path):
        for turn in range(150):
            clock = f"It is 10:{turn // 60:02}:{turn % 60:02}.\n" * has_a_clock
            client.messages.create(model=CLAUDE, max_tokens=9, system=clock + system, messages=messages)
            use = {"type": "tool_use", "id": f"t{turn}", "name": "read", "input": {"path": f"file{turn}.py"}}
            output = "\n".join(prose(f"{turn} {line}", 60) for line in range(60))
            result = {"type": "tool_result", "tool_use_id": f"t{turn}", "content": output}
            messages += assistant(text_block(prose(turn, 200)), use), user(result)
    sizes = [len(line) for path in files(tmp_path) for line in path.read_bytes().splitlines()]
    assert sum(sizes) / len(sizes) < 2000
    assert sum(sizes[-50:]) < 1.1 * sum(sizes[1:51])


def test_a_missing_parent_leaves_its_descendants_undiagnosed_until_a_full_record(tmp_path, agent):
    with worker(tmp_path) as telemetry:
        for number in range(70):
            ask(agent, conversation(1, number, 50))
    (path,) = files(tmp_path)
    kept = path.read_text().splitlines(keepends=True)
    path.write_text("".join(kept[:2] + kept[3:]))
    report = read_report(tmp_path)
    assert (report.measured_calls, skipped(report)) == (69, {"missing-record": 1})
    assert report.read_tokens.value == telemetry.recorder.report().read_tokens.value * 68 // 69
    assert [row.lost_usd.is_known for row in report.rows] == [False, True] + [False] * 62 + [True] * 5
    assert report.rows[2].lost_usd.reason.startswith("parent-missing")
    assert report.lost_usd.value == 0


@pytest.mark.parametrize("left", [1, 10, 200, -2])
def test_a_cut_last_line_costs_one_call_and_is_named(recorded, left):
    path, live = recorded
    *whole, last = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(whole) + last[:left])
    report = read_report(path)
    assert (report.rows, skipped(report)) == (live.rows[:5], {"damaged-line": 1})
    assert f"1 line cut short or damaged. See records/{path.name}:6" in " ".join(str(report).split())
    assert path.name in report.to_html()


def test_a_file_given_twice_or_copied_counts_once(recorded, tmp_path):
    path, live = recorded
    (tmp_path / "earlier-copy.jsonl").write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:4]))
    report = read_report(tmp_path, path, path.parent)
    assert (report.rows, skipped(report)) == (live.rows, {"repeated-record": 16})


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n").rstrip(),
        lambda data: "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in data.splitlines()).encode(),
        lambda data: b"".join(reversed(data.splitlines(keepends=True))),
    ],
    ids=["windows", "blank-lines", "rewritten", "reversed"],
)
def test_a_file_as_people_keep_it(recorded, resave):
    path, live = recorded
    path.write_bytes(resave(path.read_bytes()))
    assert read_report(path) == live


def test_files_joined_and_compressed(tmp_path, agent):
    for seed in "ab":
        with worker(tmp_path / "records"):
            chat(agent, 3, seed)
    (tmp_path / "all.jsonl.gz").write_bytes(
        gzip.compress(b"".join(p.read_bytes() for p in files(tmp_path / "records")))
    )
    assert read_report(tmp_path / "all.jsonl.gz") == read_report(tmp_path / "records")


def test_other_files_are_named_and_a_wrong_path_is_refused(recorded):
    path, live = recorded
    path.with_name("notes.txt").write_text("not records\n")
    path.with_name("picture.png").write_bytes(random.Random(0).randbytes(100_000))
    path.with_name("broken.jsonl.gz").write_bytes(b"not gzip")
    report = read_report(path.parent)
    assert (report.rows, skipped(report)) == (live.rows, {"unreadable-file": 1, "not-records": 2})
    with pytest.raises(RecordError, match=r"'.*nowhere' is not a file or a folder"):
        read_report(path.with_name("nowhere"))


def test_a_later_version_is_refused_and_a_later_field_is_not(recorded):
    path, live = recorded
    path.write_text(path.read_text().replace('"worker"', '"tags":{"tenant":"a"},"worker"'))
    assert read_report(path) == live
    path.with_name("later.jsonl").write_text('{"cachemeter": 2, "rows": []}\n')
    with pytest.raises(RecordError, match=r"later\.jsonl' holds records of format version 2.*upgrade"):
        read_report(path.parent)


def test_no_damage_to_a_value_breaks_a_report(recorded):
    path, _ = recorded
    rng, whole = random.Random(0), lines(path)

    def spoiled(value):
        if rng.random() < 0.01:
            return rng.choice((None, -1, 0, 3, 10**30, "", "AAAA", [], {}, [0, 1], 1e300))
        if isinstance(value, dict):
            return {key: spoiled(item) if key != "cachemeter" else item for key, item in value.items()}
        return [spoiled(item) for item in value] if isinstance(value, list) else value

    for _ in range(400):
        path.write_text("".join(json.dumps(spoiled(line)) + "\n" for line in whole))
        report = read_report(path)
        assert report.total_calls == 6 or report.skipped
        json.loads(report.to_json(), parse_constant=pytest.fail)
        assert str(report) and report.to_html()


def test_files_rotate_and_the_oldest_go(tmp_path, monkeypatch):
    monkeypatch.setenv("CACHEMETER_RECORD_MB", "1")
    (tmp_path / "mine.jsonl").write_text("")
    client = replying(message(claude_usage())).client("anthropic")
    with worker(tmp_path):
        for number in range(300):
            system = "".join(f"{number} {line} is a line of text.\n" for line in range(300))
            client.messages.create(model=CLAUDE, max_tokens=9, system=system, messages=conversation(1))
    record_folder.prune(tmp_path, 2**20)  # the writer's own pruning runs beside it, and may not have ended
    report = read_report(tmp_path)
    assert 2**19 < sum(path.stat().st_size for path in tmp_path.iterdir()) < 2**20
    assert skipped(report) == {"missing-record": 300 - report.total_calls}
    assert all(row.lost_usd.is_known for row in report.rows[1:])
    assert (tmp_path / "mine.jsonl").exists()


def test_recording_goes_on_when_the_folder_is_deleted(tmp_path, agent):
    with worker(tmp_path / "records"):
        chat(agent, 2)
        shutil.rmtree(tmp_path / "records")
        chat(agent, 2, "later")
    report = read_report(tmp_path / "records")
    assert (causes(report), skipped(report)) == ([None, None], {"missing-record": 2})


def test_an_unwritable_folder_gives_one_warning(tmp_path, agent, caplog):
    (tmp_path / "file").write_text("")
    with worker(tmp_path / "file" / "records") as telemetry:
        chat(agent, 3)
    assert telemetry.recorder.report().measured_calls == 3
    (warning,) = caplog.messages
    assert "records cannot be written" in warning and "Not a directory" in warning


def test_a_full_disk_gives_one_warning_and_costs_only_its_own_records(tmp_path, agent, caplog):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with worker(tmp_path):
        ask(agent)
        resource.setrlimit(resource.RLIMIT_FSIZE, (files(tmp_path)[0].stat().st_size + 100, limits[1]))
        try:
            ask(agent, conversation(2))
            ask(agent, conversation(3))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        ask(agent, conversation(4), f"It is 10:00:00.\n{SYSTEM}")
    assert len(caplog.messages) == 1
    report = read_report(tmp_path)
    assert causes(report) == ["cold-start", "system-changed"]
    assert skipped(report) == {"damaged-line": 1, "missing-record": 1}


def test_a_relative_folder_stays_put_and_a_wrong_option_raises(tmp_path, agent, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with worker("records"):
        monkeypatch.chdir("/")
        ask(agent)
    assert read_report(tmp_path / "records").total_calls == 1
    with pytest.raises(TypeError, match="record must be the path of a folder"):
        cachemeter.instrument(record=True)
