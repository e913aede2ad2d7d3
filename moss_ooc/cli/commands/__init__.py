"""One module for each command. Its docstring opens its help."""
