"""Audit the grader with a few labels from people."""
