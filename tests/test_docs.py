"""The manual names everything that users can meet, its links lead somewhere, and its examples run."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from types import SimpleNamespace

import pytest

import cachemeter
from cachemeter import cli
from cachemeter.live.options import Options
from cachemeter.model import reasons
from cachemeter.model.causes import FIXES
from cachemeter.otel import metrics, names
from tests.manual import examples
from tests.support import CLAUDE, HELLO, ROOT, simulated

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_public_name_is_in_the_reference():
    exported = [value for module in (names, metrics) for value in vars(module).values() if isinstance(value, str)]
    expected = {name.removeprefix("cachemeter.") for name in exported if re.fullmatch(r"cachemeter(\.\w+)+", name)}
    expected -= {"gate", "otel", "otel.names", "otel.metrics"}  # a span's name, and modules'
    written = set(
        re.findall(
            r"`([^`\n]+)`", "".join((ROOT / "docs" / page).read_text() for page in ("reference.md", "misses.md"))
        )
    )
    assert {*expected, *reasons.SENTENCES, *FIXES, *Options.__struct_fields__} - written == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def run(page, **names):
    blocks = examples(f"docs/{page}", "python")
    assert blocks
    for block in blocks:
        exec(compile(block, page, "exec"), names)
    return SimpleNamespace(**names)


def test_the_simulators_examples_run(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    run("simulator.md")


def test_the_declarations_example_marks_what_stands_before_its_clock(telemetry):
    transport = simulated()
    texts = {name: f"{name} goes on. " * 200 for name in ("TONE", "CATALOGUE", "REFUNDS")}
    request = {"model": CLAUDE, "max_tokens": 9, "messages": HELLO}
    client = transport.client("anthropic")
    run("declarations.md", cachemeter=cachemeter, datetime=datetime, client=client, request=request, **texts)
    (row,) = transport.provider.ledger
    assert len(row.markers) == 1 and 0 < row.fresh < 20


@pytest.mark.parametrize("page", ["concepts.md", "markers.md", "providers.md", "bill.md", "forecasts.md", "records.md"])
def test_other_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = simulated().client("anthropic")

    def answer(question):
        client.messages.create(model=CLAUDE, max_tokens=9, messages=[{"role": "user", "content": question}])

    cachemeter.instrument(record="cache-records")
    answer("Hello")
    with ThreadPoolExecutor() as pool:
        application = {"answer": answer, "summarise": answer, "question": "Why?", "text": "All is well.", "pool": pool}
        run(page, cachemeter=cachemeter, customer=SimpleNamespace(id=7), **application)


def test_every_command_line_has_only_real_options(capsys):
    lines = [line for page in PAGES for block in examples(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("cachemeter ")]
    assert len(commands) > 30
    for _, command, *words in commands:
        with pytest.raises(SystemExit, match="0"):
            cli.main([command, "--help"])
        if command == "run":  # Each of its options but --diff has a value, and the program's own follow them.
            words = re.match(r"(--diff |--\S+ \S+ )*", " ".join(words))[0].split()
        assert {word for word in words if word.startswith("--")} <= set(
            re.findall(r"--[\w-]+", capsys.readouterr().out)
        )
