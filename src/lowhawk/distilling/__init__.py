"""A tiny model from footage without labels, taught by a large one."""
