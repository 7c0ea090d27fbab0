"""Turning numbers and names into words, figures and HTML. Nothing here knows of runs or files."""
