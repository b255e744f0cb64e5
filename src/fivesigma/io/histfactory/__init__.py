"""HistFactory JSON, with the meaning that pyhf gives it."""
