"""Variables, connections and pools."""
