"""Plain data that both sides share: states, the description of a DAG, and host messages."""
