"""The studies of both papers, run again."""
