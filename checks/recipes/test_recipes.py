"""Each recipe, by the commands on its page, with real servers and the simulated provider."""

import json

import pytest

from checks.recipes.fake_lambda import Instance
from checks.servers.test_stops import DIRECT, PATIENCE_SECONDS, eventually
from tests.support import ROOT

WEB, GATEWAY, LANGUAGE = "A web server with workers", "A gateway", "Another language"


def shows_live(shell, calls):
    def report():
        with DIRECT.open(f"http://127.0.0.1:{shell.ports['4318']}/report.json") as response:
            return json.load(response)

    eventually(lambda: report()["total_calls"] == calls)
    return report()["misses"][0]["cause"]


def test_a_script(shell):
    said = shell.run("", "run --diff")
    assert "+ 1: It is " in said and ".answer: 9 calls" in said


@pytest.mark.parametrize("server", ["uvicorn web", "gunicorn web"])
def test_a_web_server(shell, server):
    process = shell.start(WEB, server, port="8000")
    shell.run(WEB, "curl")
    assert "system-changed" in shell.run(WEB, "cachemeter report")
    process.terminate()
    assert process.wait(PATIENCE_SECONDS) == 0
    assert [site.site for site in shell.check(calls=8).sites] == ["shop.answer"]


def test_a_preloaded_application_that_instruments_itself(shell):
    web = shell.folder / "web.py"
    web.write_text(f'{web.read_text()}\nimport cachemeter\ncachemeter.instrument(record="cache-records")\n')
    shell.variables |= {"OTEL_TRACES_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"}
    shell.spawn(f"gunicorn{shell.line(WEB, 'gunicorn web').partition('gunicorn')[2]} --preload")
    eventually(lambda: DIRECT.open(f"http://127.0.0.1:{shell.ports['8000']}/docs").close() or True)
    shell.run(WEB, "curl")
    shell.check(calls=8)


def test_celery(shell):
    shell.start("Celery", "redis-server", port="6379")
    shell.export("Celery", "CELERY_BROKER_URL")
    worker = shell.start("Celery", "celery -A")
    shell.run("Celery", "delay")
    shell.check(calls=8)
    assert "system-changed" in shell.run("Celery", "cachemeter report")
    worker.terminate()
    assert worker.wait(PATIENCE_SECONDS) == 0


def test_serverless(shell):
    shell.start("Serverless", "cachemeter serve", port="4318")
    shell.export("Serverless", "OTEL_")
    shell.run("Serverless", "function.handler")
    instances = Instance(shell), Instance(shell)
    for instance in instances * 3:
        assert instance.invoke({"question": "Where is my order?"}) == shell.provider.reply_text
    for instance in instances:
        instance.process.kill()
    assert shows_live(shell, calls=10) == "system-changed"
    shell.check(calls=10)


def test_ci(shell):
    shop = shell.folder / "shop.py"
    with_clock = shop.read_text()
    assert "+ 1: It is " in shell.run("CI", "pytest", status=1)
    shop.write_text("\n".join(line for line in with_clock.splitlines() if "Delete this line" not in line))
    shell.run("CI", "pytest")
    for command in "record good-run", "cachemeter baseline", "record this-run", "cachemeter compare":
        shell.provider.evict()
        shell.run("CI", command)
    (shell.folder / "this-run").rename(shell.folder / "last-run")
    shop.write_text(with_clock)
    shell.run("CI", "record this-run")
    assert "system-changed" in shell.run("CI", "cachemeter compare", status=1)


def test_a_gateway(shell):
    path = shell.variables["PATH"]
    shell.use(ROOT / ".cache/recipes-gateway/bin")
    shell.run(GATEWAY, "openssl")
    shell.export(GATEWAY, "LITELLM_MASTER_KEY")
    shell.start(GATEWAY, "litellm --config", port="4000")
    shell.variables["PATH"] = path
    shell.run(GATEWAY, "python shop.py")
    assert "system-changed" in shell.run(GATEWAY, "cachemeter report")
    assert [site.site for site in shell.check(calls=10).sites] == ["unknown"]


def test_another_language(shell):
    shell.start(LANGUAGE, "cachemeter serve", port="4318")
    shell.run(LANGUAGE, "npm install")
    shell.run(LANGUAGE, "node/shop.mjs")
    assert shows_live(shell, calls=10) == "system-changed"
    shell.check(calls=10)
