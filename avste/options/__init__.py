"""Options: checks of their values, and the registry of parts that they name."""
