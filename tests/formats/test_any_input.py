import pytest
from fuzzing import crashes, seeds

import truegap


@pytest.mark.parametrize("place", range(len(seeds())))
def test_a_damaged_file_gives_a_result_or_an_input_error(tmp_path, place):
    sample = seeds()[place]
    (tmp_path / "whole").write_bytes(sample)
    assert truegap.describe(tmp_path / "whole").problems == ()
    assert list(crashes([sample], 20, place, tmp_path)) == []
