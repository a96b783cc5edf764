"""`corpus split`: train, dev and test parts with no leak between them."""
