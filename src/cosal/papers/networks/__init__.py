"""These networks serve only the papers' methods."""
