"""Commands about Variables, connections and pools, and the files that hold them."""
