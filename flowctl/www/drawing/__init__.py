"""Turns rows and specs into what a template draws. Nothing here knows of a request."""
