"""`cosal review`: the page, and the server behind it."""
