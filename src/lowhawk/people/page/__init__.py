"""The live page, the metrics and the report."""
