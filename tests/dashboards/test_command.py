from cachemeter.cli import main
from dashboards.generator import files


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_it_writes_the_dashboards_and_rules_and_can_be_run_again(tmp_path, capsys):
    folder = tmp_path / "not" / "yet there"
    assert main(["dashboards", str(folder)]) == 0
    assert contents(folder) == files()
    assert capsys.readouterr().out.splitlines() == sorted(map(str, folder.iterdir()))
    assert main(["dashboards", str(folder)]) == 0


def test_a_file_that_differs_is_replaced_only_by_force(tmp_path, capsys):
    (tmp_path / "alerts.yml").write_text("my own rules")
    assert main(["dashboards", str(tmp_path)]) == 1
    assert contents(tmp_path) == {"alerts.yml": "my own rules"}
    assert "--force" in capsys.readouterr().err
    assert main(["dashboards", str(tmp_path), "--force"]) == 0
    assert contents(tmp_path) == files()


def test_a_folder_that_cannot_be_made_is_one_line(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["dashboards", str(tmp_path / "file")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("cachemeter: cannot write to")
