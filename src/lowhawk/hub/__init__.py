"""Detectors from the Hugging Face hub, converted to ONNX once."""
