"""TRANSITIONAL."""

from truegap.core.spec import CorrectionSpec as CorrectionSpec  # TRANSITIONAL
