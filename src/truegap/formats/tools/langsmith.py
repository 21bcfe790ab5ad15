"""LangSmith: the frame of `evaluate(...).to_pandas()` or `Client.get_test_results`."""

from truegap.formats.tools.export import Export, under

EXPORT = Export(
    "LangSmith",
    under("feedback", "feedback.{}"),
    {
        "case": "example_id",
        "question": "inputs|input",
        "answer": "outputs",
        "reference": "reference",
        "error": "error",
        "latency": "execution_time",
    },
    own="id|example_id|inputs?|outputs|reference|feedback|error|execution_time",
)
