"""From labelled frames to a measured model file."""
