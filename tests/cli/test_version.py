import tomllib

import pytest

from cachemeter.cli import main
from tests.support import ROOT


def test_version(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["--version"])
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (ended.value.code, capsys.readouterr().out) == (0, f"cachemeter {version}\n")
