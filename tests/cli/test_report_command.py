import gzip
import json
import os
import pty
import resource
import shutil
import subprocess
import sys

import pytest

import cachemeter
from cachemeter.cli import main, progress
from tests.logs.test_files import RESAVED
from tests.records.support import ask, chat, files, lines, skipped, worker

REPORT = [sys.executable, "-m", "cachemeter", "report"]


@pytest.fixture
def folder(tmp_path, agent, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with worker(tmp_path / "records"):
        chat(agent, 3)
        ask(agent, site="注文")
    return tmp_path / "records"


@pytest.fixture
def report(capsys):
    return lambda *arguments: (main(["report", *arguments]), *capsys.readouterr())


@pytest.mark.parametrize("period", [(), ("--since", "-1d"), ("--since=2h", "--until", "today")])
def test_the_text_json_and_page_are_the_reports_own(folder, report, period):
    expected = cachemeter.read_report(folder)
    assert expected.total_calls == 4
    assert report("--json", "r.json", "records", "--html", "r.html", *period) == (0, f"{expected}\n", "")
    assert json.loads((folder.parent / "r.json").read_text()) == json.loads(expected.to_json())
    assert (folder.parent / "r.html").read_text() == expected.to_html()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["absent"], "'absent' is not a file or a folder"),
        ([""], "'' is not a file or a folder"),
        (["records", "--since", "lately"], "'lately' is not a time"),
        (["records", "--since", "1h", "--until", "-2h"], "the period is empty"),
        (["records", "later.jsonl"], "format version 99"),
        (["notes.txt"], "no cachemeter records"),
        (["cut.jsonl"], "1 line cut short"),
        (["--json", "copy.jsonl", "records"], "would overwrite"),
    ],
)
def test_a_mistake_gets_one_line(folder, report, tmp_path, arguments, complaint):
    (file,) = files(folder)
    shutil.copy(file, "copy.jsonl")
    (tmp_path / "later.jsonl").write_text('{"cachemeter": 99}\n')
    (tmp_path / "notes.txt").write_text("Nothing of note.\n")
    (tmp_path / "cut.jsonl").write_bytes(file.read_bytes()[:200])
    code, out, err = report(*arguments)
    assert (code, out, err.count("\n")) == (2, "", 1) and complaint in err


@pytest.mark.parametrize("way", sorted(RESAVED.keys() - {"numbers-as-text", "nan-and-surrogate"}))
def test_records_as_people_keep_them(folder, report, tmp_path, way):
    (file,) = files(folder)
    (tmp_path / "resaved").write_bytes(RESAVED[way](lines(file)))
    assert report("resaved") == report("records")


def test_an_empty_report_says_why(folder, report):
    os.mkdir("empty")
    code, out, err = report("empty", "--since", "1h")
    assert code == 0 and "unknown" in out and "no records here yet" in err
    code, out, err = report("records", "--until", "2020-01-01")
    assert code == 0 and "unknown" in out and "There are records, but none before 2020-01-02 00:00" in err


def test_more_workers_at_once_than_files_can_be_open(folder, tmp_path):
    (file,) = files(folder)
    records = lines(file)
    for number in range(300):
        data = "".join(json.dumps(line | {"worker": f"w{number}"}) + "\n" for line in records).encode()
        (folder / str(number)).write_bytes(gzip.compress(data) if number % 2 else data)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    try:
        merged = cachemeter.read_report(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (merged.total_calls, skipped(merged)) == (4 * 301, {})


def test_an_ascii_terminal_and_a_closed_pipe(folder):
    variables = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*REPORT, folder], env=variables, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "") and "\\u6ce8\\u6587" in done.stdout
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*REPORT, folder], stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("quiet_seconds", [0, 600])
def test_progress_shows_on_a_terminal_once_the_work_is_long(folder, monkeypatch, quiet_seconds):
    ours, theirs = pty.openpty()
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setenv("TERM", "xterm")
    with open(theirs, "w") as terminal, open(ours, "rb", buffering=0) as screen:
        monkeypatch.setattr(sys, "stderr", terminal)
        assert main(["report", "records"]) == 0
        print("end", file=terminal, flush=True)
        assert (b"Reading records" in screen.readline()) == (quiet_seconds == 0)
