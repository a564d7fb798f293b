"""The values and the arithmetic that every other package shares."""
