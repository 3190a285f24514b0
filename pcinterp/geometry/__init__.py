"""Regions of a cloud, and the poses that it is put in."""
