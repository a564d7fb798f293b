"""These stages fit a map to the outlines in its photo."""
