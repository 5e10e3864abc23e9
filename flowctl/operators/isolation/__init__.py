"""Tasks that run in another Python interpreter."""
