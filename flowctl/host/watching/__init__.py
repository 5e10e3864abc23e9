"""The ways of seeing what a top level uses. `recording` puts them together."""
