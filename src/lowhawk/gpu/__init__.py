"""Detecting and drawing with PyTorch on a GPU. All of it also runs on CPU tensors, more slowly."""
