"""`s2s serve`: an HTTP server that speaks the API of LibreTranslate, and its page."""
