"""Estimators for any cooperative game. A plan fixes the coalitions first, so that it serves every pose."""
