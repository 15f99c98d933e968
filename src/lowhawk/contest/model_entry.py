"""The program that runs a submitted model file, so that models and programs meet the same clock and limits."""

import sys

from lowhawk.contest.answering import answer_batches
from lowhawk.runtime.detector import Detector

if __name__ == "__main__":
    answer_batches(Detector(sys.argv[1], min_score=0).stream)  # A weak box can only do better than none.
