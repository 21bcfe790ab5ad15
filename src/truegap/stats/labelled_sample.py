"""TRANSITIONAL: delete this module."""

from truegap.stats.randomness import evenness as evenness  # TRANSITIONAL
from truegap.stats.sample import Flags as Flags  # TRANSITIONAL
from truegap.stats.two_phase import Signals as Signals  # TRANSITIONAL
from truegap.stats.two_phase import TwoPhaseSample

Audited = TwoPhaseSample  # TRANSITIONAL
