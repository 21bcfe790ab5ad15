"""Names that differ only in a number that counts versions are in the order of that number."""

import pytest

from truegap import InputError, compare
from truegap.infer.versions import older

IN_ORDER = """
    1.9 1.10, 1.4.0 1.5.0, v1.2 v1.3, v1 v1.1, 1 2, prompt_v1 prompt_v2, 2.0.0-rc1 2.0.0,
    2.0.0-beta.2 2.0.0-rc1, 0.9.1 0.10.0, v1_9 v1_10, checkpoint-500 checkpoint-1000,
    llama-7b-v1 llama-7b-v2, 2026-09-30 2026-10-01, 20.12.2025 05.01.2026,
    run_20260105_0930 run_20260105_1400, gpt-4o-2024-05-13 gpt-4o-2024-08-06, alt neu,
    antes después, modelo_antigo modelo_novo, avant après, 旧版 新版, 修改前 修改后
"""
UNORDERED = """
    llama-7b llama-70b, qwen-1.5b qwen-2.5b, temp-0.2 temp-0.7, temperature=1.0 temperature=1.2,
    0.2 0.7, chunk_256 chunk_512, top_k=1 top_k=2, 1-shot 2-shot, seed1 seed2, v1-70b v2-7b,
    alt default, nova claude, 03.04.2026 04.03.2026, 20.12.25 05.01.26, v1_2026-02-01 v2_2026-01-30,
    gpt-2024-05-13 claude-2024-08-06
"""


@pytest.mark.parametrize("names", [pair.split() for pair in IN_ORDER.split(",")], ids=str)
def test_versions_are_ordered_naturally(names):
    assert older(*names) == older(*names[::-1]) == names[0]


@pytest.mark.parametrize("names", [pair.split() for pair in UNORDERED.split(",")], ids=str)
def test_sizes_settings_and_conflicts_give_no_order(names):
    assert older(*names) is older(*names[::-1]) is None


def test_a_bare_number_is_what_its_column_says():
    assert older("0.2", "0.7", "app_version") == "0.2"
    assert older("1", "2", "temperature") is None


def two_versions(table, first, second, header="id,version,score"):
    return table("run.csv", header, lambda n: [(n, *first, 1), (n, *second, n % 2)])


def test_the_order_of_the_rows_does_not_matter(table):
    assert compare(two_versions(table, ["1.10"], ["1.9"])).old.version == "1.9"


def test_a_version_that_may_have_lost_its_zero_is_asked_about(table):
    with pytest.raises(InputError) as caught:
        compare(two_versions(table, ["1.9"], ["1.1"]))
    assert caught.value.choices[0].code == "old"


def test_dates_order_versions_whose_names_do_not(table):
    header = "id,version,date,score"
    path = two_versions(table, ["kiwi", "2026-03-09"], ["lime", "2026-03-02"], header)
    assert compare(path).old.version == "lime"
    path = two_versions(table, ["kiwi", "2026-03-02 09:00"], ["lime", "2026-03-02 09:05"], header)
    with pytest.raises(InputError, match="which version is old"):
        compare(path)


@pytest.mark.parametrize(
    ("names", "stops"),
    [
        (("1.10", "1.9"), True),
        (("checkpoint-1000", "checkpoint-500"), True),
        (("neu", "vorher"), True),
        (("1.5.0", "1.4.0"), False),
        (("2026-02-01", "2026-01-01"), False),
        (("gpt-5", "gpt-4"), False),
        (("llama-70b", "llama-7b"), False),
    ],
)
def test_numbers_overrule_the_order_of_files_only_if_a_shell_could_have_made_it(
    table, names, stops
):
    files = [table(f"{name}.csv", "id,score", lambda n: (n, n % 2)) for name in names]
    if stops:
        with pytest.raises(InputError, match="order and the names disagree"):
            compare(*files)
    else:
        assert compare(*files).old.version == names[0]
