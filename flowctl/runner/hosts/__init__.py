"""A runner's host processes: starting and forking them, and talking with them."""
