"""Shapley values of many related games, from a small part of their table of values. See ``docs/estimators.md``."""
