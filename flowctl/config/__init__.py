"""Settings and the home folder."""
