"""Rules for looking back: which failures share a cause, and which ticks have no run."""
