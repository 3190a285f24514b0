"""Readers of files and data sets. Nothing here imports torch, so that workers start quickly."""
