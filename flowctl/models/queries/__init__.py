"""Every read for a person, by subject."""
