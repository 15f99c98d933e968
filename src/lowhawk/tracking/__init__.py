"""Identities: within a camera from frame to frame, and between cameras."""
