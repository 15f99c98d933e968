"""People analytics: what `watch` makes of tracks, and where that goes."""
