"""Finds and reads clips, tables and their side files."""

SOLUTION_NAME = "solution.tsv"
