"""Label formats, data sets and result files."""
