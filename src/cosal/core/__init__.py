"""Every other package shares these values and this arithmetic."""
