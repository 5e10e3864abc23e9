"""How statements reach PostgreSQL in few round trips, and with little work for each."""
