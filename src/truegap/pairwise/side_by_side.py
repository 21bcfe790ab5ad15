"""TRANSITIONAL: delete this module, whose name hides the function of the same name."""

from truegap.pairwise.analysis import SideBySide as SideBySide  # TRANSITIONAL
