"""What the contest's paper asks of a data set: what it holds, how it is split, and where detectors fail."""

TITLES = {
    "category": "category",
    "size_ratio": "size ratio",
    "brightness": "brightness",
    "information": "amount of information",
}
"""The four traits."""
