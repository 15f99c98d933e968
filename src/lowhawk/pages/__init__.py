"""The parts that reports are made of: a page, tables, charts and galleries."""
