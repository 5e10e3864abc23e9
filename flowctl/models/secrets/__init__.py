"""What is stored encrypted, and the key that it is encrypted with."""
