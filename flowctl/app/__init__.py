"""Wires the parts into services."""
