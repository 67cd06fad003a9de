"""Studies: variants, seeds and test sets in one file, from training to the report."""
