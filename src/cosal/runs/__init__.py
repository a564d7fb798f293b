"""A run takes groups from files to files, and keeps its folder sound."""
