"""Older methods to compare with. None uses mask-trained weights."""
