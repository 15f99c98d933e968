"""Recipes, and their networks in PyTorch and ONNX."""
