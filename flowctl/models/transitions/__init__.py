"""Every change of state, with the reads that decide it."""
