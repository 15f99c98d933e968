"""Pictures and video, as upright RGB frames."""
