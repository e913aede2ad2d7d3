"""One file a method, and the result type."""
