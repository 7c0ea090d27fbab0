"""Copying runs into a new one: what to change, what to copy, and how it is written."""
