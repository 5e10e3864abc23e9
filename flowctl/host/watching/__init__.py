"""The ways of seeing what a top level uses. `flowctl.host.recording` puts them together."""
