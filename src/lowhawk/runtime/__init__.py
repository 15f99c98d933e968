"""The model file, the back ends that run it, and the detector."""
