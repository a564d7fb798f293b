"""`cosal review` is a page, and the server behind it."""
