from truegap.estimate.family import judge_together as judge_together  # TRANSITIONAL
from truegap.estimate.family import line_up as line_up  # TRANSITIONAL
from truegap.estimate.family import notes_of as notes_of  # TRANSITIONAL
from truegap.sections.summary import correction_of as correction_of  # TRANSITIONAL
