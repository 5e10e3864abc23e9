"""Import and export of variables, connections and pools, for commands and pages alike."""
