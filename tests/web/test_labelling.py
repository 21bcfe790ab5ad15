import asyncio
import json
import socket

import httpx
import polars as pl
import pytest
from audit_support import drawn, history, label_all, made_up, truth

from truegap.audit import draw, rubric
from truegap.web.labelling import application
from truegap.web.labelling.rater_view import Desk
from truegap.web.server import guarded


@pytest.fixture
def audit(tmp_path):
    draw(made_up(), out=tmp_path / "v1-v2.db", cases=4)
    return tmp_path / "v1-v2.db"


class Client:
    """One rater's page, served in this process."""

    def __init__(self, audit, rater="rater1", settle=False):
        transport = httpx.ASGITransport(guarded(application(Desk.open(audit, rater, settle))))
        self.http = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")

    def get(self, address):
        return asyncio.run(self.http.get(address))

    def post(self, address, json):
        return asyncio.run(self.http.post(address, json=json))


def send(page, action, state, **fields):
    about = {
        "item": state["item"] and state["item"]["id"],
        "view": state["view"],
        "rater": state["rater"],
    }
    given = {"rubric": state["rubric"]["version"], "comment": "", "value": 1}
    return page.post(f"/api/{action}", json=about | given | fields)


def test_nothing_that_could_sway_a_rater_reaches_the_browser(audit):
    """The state is the same whatever the others said, and names no version, case or score."""
    alone = Client(audit).get("/api/state").json()
    label_all(audit, "rater2")
    label_all(audit, "rater3", lambda item: 1 - truth(item))
    for address in ("/api/state", "/api/state?view=settle"):
        assert Client(audit).get(address).json() == alone
    assert not any(word in json.dumps(alone) for word in ("v1", "v2", '"q0', "score", "stratum"))
    assert send(Client(audit), "label", alone, view="settle").status_code == 400


def test_a_rater_resumes_in_any_letter_case(audit):
    label_all(audit, "Rater1", first=3)
    state = Client(audit, "RATER1").get("/api/state").json()
    assert (state["rater"], state["done"], state["item"]["id"]) == ("Rater1", 3, drawn(audit)[3].id)


def test_undo_brings_back_the_answer_and_its_comment_and_erases_nothing(audit):
    page = Client(audit)
    first = page.get("/api/state").json()
    second = send(page, "label", first, value=None, comment="Which year?").json()
    back = send(page, "undo", second, item=second["last"]["item"]).json()
    assert (back["done"], back["item"]["id"], back["item"]["comment"]) == (
        0,
        first["item"]["id"],
        "Which year?",
    )
    assert [entry.status for entry in history(audit)] == ["ambiguous", "withdrawn"]


def test_a_label_records_the_rubric_that_its_rater_saw(audit):
    page = Client(audit)
    before = page.get("/api/state").json()
    rubric(audit, "Be strict.")
    after = send(page, "label", before).json()
    assert [entry.rubric for entry in history(audit)] == [1]
    assert (after["rubric"]["text"], after["regrade"], after["item"]) == (
        "Be strict.",
        1,
        before["item"],
    )


def test_the_settle_view_shows_disputes_only(audit):
    label_all(audit, "rater1")
    label_all(audit, "rater2", lambda item: None, first=1)
    label_all(audit, "rater2")
    page = Client(audit, "rater3", settle=True)
    state = page.get("/api/state").json()
    assert (state["total"], state["item"]["opinions"][1]["label"]) == (1, "ambiguous")
    assert send(page, "label", state).json()["item"] is None
    assert history(audit)[-1].kind == "settle"


@pytest.mark.parametrize(
    "fields",
    [
        {"value": 0.5},
        {"value": "pass"},
        {"item": "nothing"},
        {"rubric": 7},
        {"rubric": 0},
        {"comment": None},
        {"comment": "x" * 300_000},
        {"rater": "rater2"},
    ],
)
def test_a_bad_request_is_refused_and_saves_nothing(audit, fields):
    page = Client(audit)
    assert send(page, "label", page.get("/api/state").json(), **fields).status_code == 400
    assert history(audit) == []


@pytest.mark.parametrize("headers", [{"Host": "example.test"}, {"Origin": "http://example.test"}])
def test_other_sites_can_neither_read_nor_label(audit, headers):
    page = Client(audit)
    state = page.get("/api/state").json()
    page.http.headers.update(headers)
    assert page.get("/api/state").status_code == send(page, "label", state).status_code == 403
    assert history(audit) == []


@pytest.mark.parametrize(
    ("score", "options", "names"),
    [
        (pl.col("score"), {"lower_is_better": True}, "yes no"),
        (pl.col("score") * 0.8, {}, "pass partial fail"),
        (pl.col("score") * 3 + 2, {}, "1 2 3 4 5"),
        (pl.col("score") * 30 + 50, {}, ""),
    ],
)
def test_the_choices_follow_the_scale(tmp_path, score, options, names):
    draw(made_up(20).with_columns(score=score), out=tmp_path / "a.db", **options)
    state = Client(tmp_path / "a.db").get("/api/state").json()
    assert [choice["name"] for choice in state["choices"]] == [*names.split(), "ambiguous"]


def test_a_port_in_use_says_how_to_choose_another(cli, audit):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = cli("audit", "label", audit, "--rater", "rater1", "--port", taken.getsockname()[1])
    assert run.exit_code == 2
    assert "--port" in run.stderr
