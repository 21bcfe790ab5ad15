import pytest
from audit_support import made_up

import truegap


@pytest.fixture
def results(tmp_path):
    path = tmp_path / "results.csv"
    made_up().write_csv(path)
    return path


@pytest.fixture
def audit(results, tmp_path):
    """An audit of 30 cases, with no labels yet."""
    path = tmp_path / "audit.db"
    truegap.audit.draw(results, out=path, cases=30)
    return path
