import pytest
from results_made_up import long_table, paired


@pytest.fixture
def project(write, tmp_path, monkeypatch):
    """Write settings, and work in a folder below them that holds results."""

    def project(settings):
        write(f"[tool.truegap]\n{settings}\n", "pyproject.toml")
        text = long_table(*paired(172, 15, 12, 1)).replace("case,version,score", "k,arm2,judged")
        monkeypatch.chdir(write(text, "evals/results.csv").parent)

    return project


COLUMNS = 'case-column = "k"\nversion_column = "arm2"\nmetric = "judged"\n'


def test_settings_give_columns_and_a_gate_and_say_so(cli, project):
    project(COLUMNS + 'gate = "better"')
    done = cli("compare", "results.csv")
    assert done.exit_code == 1
    assert "--gate better" in done.stderr
    assert cli("score", "results.csv").exit_code == 0


def test_flags_win(cli, project):
    project(COLUMNS + 'gate = "better"\nlower-is-better = true')
    done = cli("compare", "results.csv", "--gate", "not-worse", "--higher-is-better")
    assert (done.exit_code, "fixed 15" in done.stdout) == (0, True)


def test_settings_can_be_ignored(cli, project):
    project("nonsense = 1")
    assert cli("--no-settings", "score", "results.csv", "--metric", "judged").exit_code == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('gaet = "better"', '"gaet" in [tool.truegap] is not a setting'),
        ('lower-is-better = "no"', "must be true or false"),
        ("guards = [1]", "must be a list"),
        ("gate = better", "line 2"),
    ],
)
def test_a_wrong_setting_is_an_error(cli, project, settings, cause):
    project(settings)
    done = cli("compare", "results.csv")
    assert (done.exit_code, cause in done.stderr) == (2, True)
