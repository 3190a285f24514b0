"""Turns coalitions of regions into values, by running a network on masked clouds."""
