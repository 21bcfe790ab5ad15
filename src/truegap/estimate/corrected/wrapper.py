"""A wrapper round a statistic, whose scores and gaps are those that people would give."""

from dataclasses import dataclass, replace

from truegap.estimate.study import Estimator, Study
from truegap.spec.design import CORRECTIONS


@dataclass(frozen=True, eq=False)
class Corrected(Estimator):
    statistic: Estimator

    corrected = True

    def grader(self, study: Study) -> Study:
        """The same study with no correction."""
        name = "default" if study.method.name in CORRECTIONS else study.method.name
        return replace(study, estimator=self.statistic, method=replace(study.method, name=name))
