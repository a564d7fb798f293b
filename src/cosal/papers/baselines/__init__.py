"""These are older methods to compare with. None uses mask-trained weights."""
