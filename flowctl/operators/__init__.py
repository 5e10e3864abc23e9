"""Built-in operators, sensors and hooks."""
