import polars as pl
from pytest import approx

from truegap.core.units import PERCENT
from truegap.render.blocks import Interval
from truegap.sections.subgroups import (
    SubgroupFamily,
    SubgroupRow,
    forest_plot,
    select_subgroups,
    subgroup_table,
)
from truegap.stats.estimate import Fit, z_quantile


def normal(mean):
    return Fit(mean, "z", lambda alpha: (mean - z_quantile(alpha), mean + z_quantile(alpha)))


def test_a_subgroup_too_small_to_test_proves_nothing_and_costs_the_others_nothing():
    sizes = {"large": 100, "tiny": 2}
    family = SubgroupFamily.of_sizes(list(sizes.values()), 0.05)
    gaps = family.gaps({"large": normal(2.0), "tiny": normal(9.0)}, sizes)
    assert (family.size, gaps["large"].low) == (1, approx(2 - 1.959964))
    assert gaps["tiny"].side() == 0


def test_the_worst_and_the_best_subgroups_are_listed_before_the_largest():
    summary = pl.DataFrame({"cases": range(100), "z": [-5.0, 5.0] + [0.0] * 98})
    summary = summary.with_columns(slice=pl.col("cases").cast(pl.String).str.zfill(2))
    chosen = select_subgroups(summary["slice"], [summary], limit=10)
    assert chosen == ["00", "01", *map(str, range(92, 100))]


def test_a_table_has_columns_for_weights_and_versions_only_if_its_rows_do():
    plain = subgroup_table([SubgroupRow("sql", 1200, ["80%"])], ["score"])
    assert plain.columns == ("", "cases", "score", "")
    full = subgroup_table([SubgroupRow("sql", 1200, ["80%"], "WORSE", "5%", "v1")], ["score"])
    assert full.columns == ("", "version", "weight", "cases", "score", "")
    assert full.rows == (("sql", "v1", "5%", "1,200", "80%", "WORSE"),)


def test_a_chart_says_when_the_table_has_more():
    rows = [Interval("sql", 0.1, 0.0, 0.2)]
    assert list(forest_plot("Gaps", [], PERCENT, in_table=3)) == []
    assert len(list(forest_plot("Gaps", rows, PERCENT, in_table=1))) == 1
    assert "shows 1 of 3" in list(forest_plot("Gaps", rows, PERCENT, in_table=3))[1].text
