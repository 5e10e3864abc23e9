"""What every form carries: a one-time key, and digests of what it showed."""
