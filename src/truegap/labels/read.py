"""TRANSITIONAL: delete this module."""

from truegap.core.scores import Scores
from truegap.labels.resolve import following as following  # TRANSITIONAL
from truegap.labels.resolve import match_labels as match_labels  # TRANSITIONAL
from truegap.labels.source import read_label_source
from truegap.labels.types import Labels


def read_labels(scores: Scores, labels: object) -> Labels:  # TRANSITIONAL
    return match_labels(scores, read_label_source(labels))
