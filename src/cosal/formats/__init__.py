"""Photos and labels come in here, and exports go out."""
