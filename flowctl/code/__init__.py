"""Users' code: finds DAG files, watches them, has hosts parse them, and stores what they define."""
