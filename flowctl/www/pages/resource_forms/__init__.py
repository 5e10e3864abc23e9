"""The forms that edit, import and export variables, connections and pools."""
