"""TRANSITIONAL."""

from truegap.audit_file.answers import answer_columns as answer_columns  # TRANSITIONAL
from truegap.audit_file.answers import pair_scores as pair_scores  # TRANSITIONAL
from truegap.audit_file.answers import snapshot as snapshot  # TRANSITIONAL
