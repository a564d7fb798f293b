"""Methods: one folder each, all behind `protocol.Method`."""
