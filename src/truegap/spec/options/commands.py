"""Which options each command takes, and which of a team's settings pass it by."""

from truegap.spec.options import audit
from truegap.spec.options.compare import CompareOptions, ScoreOptions
from truegap.spec.options.describe import DescribeOptions
from truegap.spec.options.history import HistoryOptions
from truegap.spec.options.plan import PlanOptions
from truegap.spec.options.rank import RankOptions, SideBySideOptions

OPTIONS: dict[str, type] = {
    "compare": CompareOptions,
    "score": ScoreOptions,
    "plan": PlanOptions,
    "rank": RankOptions,
    "history": HistoryOptions,
    "side-by-side": SideBySideOptions,
    "describe": DescribeOptions,
    "audit draw": audit.DrawOptions,
    "audit label": audit.LabelOptions,
    "audit export": audit.ExportOptions,
    "audit import": audit.ImportOptions,
    "audit rubric": audit.RubricOptions,
    "audit report": audit.ReportOptions,
}

# Here these words mean something other than they do for `compare`, or are about another file.
# So the command takes them only from a table of its own, such as [tool.truegap.plan].
OWN_MEANING = {
    "score": {"gate"},
    "plan": {"old", "new", "gap", "gate", "method", "margin", "cases", "labels"},
    "rank": {"by", "weights", "gap"},
    "history": {"by", "weights", "gate", "baseline"},
    "side-by-side": {"gate", "missing", "cluster", "by", "weights", "case_column", "labels"},
    "describe": {"out"},
    "audit draw": {"by", "budget"},
    "audit report": {"by"},
}
