"""Scoring of result files, and benchmark runs of models."""
