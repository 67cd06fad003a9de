"""`avste check`: trying a machine with a few real training steps, before a run of days."""
