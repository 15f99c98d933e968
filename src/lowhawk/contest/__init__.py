"""Ranking entries by the contest's rules, and hosting a contest."""
