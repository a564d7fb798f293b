"""Find groups, and turn files into upright 8-bit sRGB photos, maps and masks."""
