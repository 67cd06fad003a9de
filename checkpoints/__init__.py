"""The shipped weights. The wheel holds the general model."""
