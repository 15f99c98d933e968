"""Fitting a model to a limit: by compressing one, or by searching among designs."""
