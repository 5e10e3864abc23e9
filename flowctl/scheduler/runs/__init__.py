"""Makes runs, starts them and ends them."""
