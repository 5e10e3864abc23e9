"""Starts hosts, supervises attempts, answers their requests, and stores their logs."""
