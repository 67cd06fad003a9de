"""Token accuracy, WER, intervals and the report."""
