"""Hydra's config groups. Installed as `avste.configs`."""
