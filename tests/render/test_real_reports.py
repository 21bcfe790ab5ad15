"""Each command's report, opened in Chromium. DATA is the folder of real results."""

import shlex
from pathlib import Path

import pytest

NQ = "DATA/nq301_exact_match.csv --old fid --new davinci003-fewshot"
SWE = "DATA/swebench_verified.csv"
CLAUDES = "--old 20250522_tools_claude-4-sonnet --new 20250522_tools_claude-4-opus"
REPORTS = {
    "answers": "compare DATA/evouna_nq_text.csv --old chatgpt --new fid --gate within:2%",
    "corrected": f"compare {NQ} --labels human",
    "slices": f"compare {SWE} {CLAUDES} --cluster none --by cluster",
    "sequential": f"compare {NQ} --sequential --budget 1000",
    "ratings": "score DATA/hanna_coherence.csv",
    "noise": "score DATA/taubench_airline.csv",
    "rank": f"rank {SWE}",
    "audit": "audit report DATA/evouna_nq_text.csv --labels human",
    "plan": f"plan --from {NQ} --gap 3%",
    "describe": "describe DATA/nq301_gpt4.csv",
    # No real file has costs, dates or preferences.
    "guards": "compare EXAMPLES/support.csv --guard cost:+10% --guard latency.p95:+20% --by topic",
    "scorecard": "compare EXAMPLES/support.csv --metric score --metric cost --gate not-worse",
    "history": "history EXAMPLES/weekly.csv",
    "side-by-side": "side-by-side EXAMPLES/verdicts.csv --by topic",
}
# Whatever lies outside the window or its own scrolling box, and labels of a chart that collide.
FLAWS = """() => {
    const box = element => element.getBoundingClientRect();
    const outside = [...document.querySelectorAll("html, .tg-table")]
        .filter(element => element.scrollWidth > element.clientWidth);
    const texts = [...document.querySelectorAll("svg text")].filter(text => box(text).width);
    const meet = (a, b) =>
        a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
    const spoilt = texts.filter(text => box(text).left < 0 || box(text).right > innerWidth
        || texts.some(other => other !== text && meet(box(text), box(other))));
    return [...outside, ...spoilt].map(found => found.outerHTML.slice(0, 120));
}"""


@pytest.mark.parametrize("name", REPORTS)
def test_the_report_opens_offline_and_fits_any_screen(name, cli, shared, tmp_path, visit):
    folders = {"DATA": shared / "data", "EXAMPLES": Path(__file__).parents[2] / "examples"}
    words = [
        folders[folder] / file if folder in folders else word
        for word in shlex.split(REPORTS[name])
        for folder, _, file in [word.partition("/")]
    ]
    done = cli(*words, "--html", tmp_path / "report.html", "--markdown")
    assert done.exit_code in (0, 1), done.stderr
    assert done.stdout.startswith("### ")
    page = visit((tmp_path / "report.html").read_text("utf-8"))
    for width in (1100, 700, 360):
        page.set_viewport_size({"width": width, "height": 640})
        assert page.evaluate(FLAWS) == [], width
        decision = page.locator("h1").bounding_box()
        assert decision["y"] + decision["height"] < 640
    assert "SHA-256" in page.locator("footer").inner_text()
    assert page.trouble == []
