"""Files that are not media: atomic writes, text, job folders, weights and the hub."""
