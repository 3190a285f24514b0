"""Reads clouds that are already in the program: arrays, and the data sets and loaders of torch and PyG."""
