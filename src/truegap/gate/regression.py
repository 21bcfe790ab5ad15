# ruff: noqa: E501, I001
# fmt: off
from truegap.estimate.regression import dropped as dropped  # TRANSITIONAL
from truegap.estimate.regression import fell_in_every_cluster as fell_in_every_cluster  # TRANSITIONAL
from truegap.estimate.regression import grader_drop_stands as grader_drop_stands  # TRANSITIONAL
from truegap.estimate.regression import overall_level as overall_level  # TRANSITIONAL
from truegap.estimate.regression import paired_drop as paired_drop  # TRANSITIONAL
