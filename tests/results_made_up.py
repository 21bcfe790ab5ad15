"""Made-up results with chosen counts."""


def paired(both=0, fixed=0, broken=0, neither=0):
    """Old and new pass/fail scores, in case order."""
    rows = [(1, 1)] * both + [(0, 1)] * fixed + [(1, 0)] * broken + [(0, 0)] * neither
    return [old for old, _ in rows], [new for _, new in rows]


def long_table(old, new, names=("v1", "v2")):
    """The same as the text of a CSV file."""
    lines = [
        f"q{case},{name},{'' if score is None else score}"
        for name, scores in zip(names, (old, new), strict=True)
        for case, score in enumerate(scores)
    ]
    return "\n".join(["case,version,score", *lines, ""])


def ends(estimate, factor=1):
    return estimate.low * factor, estimate.high * factor


def codes(result):
    return {note.code for note in result.notes}
