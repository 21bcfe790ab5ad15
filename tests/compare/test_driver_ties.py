"""Drivers that define the same group of cases."""

import json

import polars as pl

import truegap


def test_with_repeats_the_same_one_of_two_tied_drivers_is_reported_every_time():
    rows = []
    for case in range(200):
        hit = case % 5 == 0
        facts = {"topic": "sql" if hit else "geo", "team": "data" if hit else "web"}
        # The keys come in either order, so the order of the cases decides which is met first.
        info = json.dumps(dict(sorted(facts.items(), reverse=case % 2 == 1)))
        for repeat in range(3):
            old = int((case + repeat) % 7 > 0)
            new = 0 if hit and case % 3 == 0 else old
            rows.append((f"c{case}", "old", repeat, old, info))
            rows.append((f"c{case}", "new", repeat, new, info))
    table = pl.DataFrame(rows, ["case", "version", "repeat", "score", "info"], orient="row")
    reported = {
        tuple(driver.name for driver in truegap.compare(table, cluster="none").drivers)
        for _ in range(10)
    }
    assert reported == {("info.team: data",)}
