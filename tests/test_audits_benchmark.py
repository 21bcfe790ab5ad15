"""A quick slice of `python -m benchmarks.audits`."""

from benchmarks.audits import replay, worlds


def named(settings, name):
    return next(world for world in settings if world.name == name)


def test_a_grader_that_one_version_fools_is_covered():
    world = named(worlds.graders(), "Perfect, but passes 30% of new's wrong")
    assert min(covered for covered, _ in replay.measure(world, replay.corrected, 300)) > 0.92


def test_200_labels_on_a_good_grader_are_as_sharp_as_ppi_pythons_5_point_8():
    *_, (covered, width) = replay.measure(
        named(worlds.graders(), "2% flips"), replay.corrected, 300
    )
    assert covered > 0.92
    assert width < 0.059


def test_200_labels_on_real_answers_are_worth_440_without_a_grader(shared):
    world = named(worlds.real(shared / "data"), "EVOUNA text, with overlap")
    methods = replay.corrected, replay.labels_alone
    ours, alone = (replay.measure(world, method, 60)[-1][1] for method in methods)
    assert 200 * (alone / ours) ** 2 > 440
