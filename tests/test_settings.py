import pytest
from results_made_up import long_table, paired


@pytest.fixture
def project(write, tmp_path, monkeypatch):
    """Write settings, and work in a folder below them that holds results."""

    def project(settings):
        write(f"[tool.truegap]\n{settings}\n", "pyproject.toml")
        text = long_table(*paired(172, 15, 12, 1)).replace("case,version,score", "k,arm2,solved")
        monkeypatch.chdir(write(text, "evals/results.csv").parent)

    return project


COLUMNS = 'case-column = "k"\nversion_column = "arm2"\nmetric = "solved"\n'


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
    assert cli("--no-settings", "score", "results.csv", "--metric", "solved").exit_code == 0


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


def test_a_packages_own_pyproject_does_not_hide_the_repositorys_gate(cli, project, write):
    project(COLUMNS + 'gate = "better"')
    write('[project]\nname = "evals"\ndependencies = ["truegap"]\n', "evals/pyproject.toml")
    assert cli("compare", "results.csv").exit_code == 1


def test_any_flag_can_be_a_setting(cli, project):
    project(COLUMNS + 'old = "v2"\nnew = "v1"\nmethod = "conservative"\njson = true')
    assert '"estimate": -0.015' in cli("compare", "results.csv").stdout
    assert cli("compare", "results.csv", "--markdown").exit_code == 0


def test_a_word_with_another_meaning_reaches_a_command_only_from_its_own_table(cli, project):
    project('old = "v1"\ngate = "better"\n[tool.truegap.plan]\nold = "82%"\ndisagreement = "10%"')
    assert "870" in cli("plan", "--new", "85%").stdout


def test_score_keeps_the_floors_of_a_teams_gate(cli, project):
    project(COLUMNS + 'gate = ["not-worse", "at-least:99%"]')
    assert cli("score", "results.csv").exit_code == 1
