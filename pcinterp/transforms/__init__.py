"""The ways in which a cloud is moved or damaged. Each built-in one is a file here, and is found by its ``name``."""
