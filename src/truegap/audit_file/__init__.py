"""The audit file: its draws, rubrics, labels and sheets."""
