"""The result of a selection, with its file, its exports and its calls."""
