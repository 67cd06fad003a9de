"""The manifest, one reader per corpus layout, mixing and batching."""
