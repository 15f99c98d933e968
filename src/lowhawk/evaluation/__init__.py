"""Scoring results against truth, from files or arrays, and presenting the score."""
