"""What a person can do, written once for the CLI, the pages and the API."""
