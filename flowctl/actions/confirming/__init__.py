"""Makes a change happen once, and only to what the person who confirmed it was shown."""
