"""Accuracy figures, computed from boxes."""
