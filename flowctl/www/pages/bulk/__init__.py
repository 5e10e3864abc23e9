"""Many at once: selecting rows of a list, and changing them after a preview."""
