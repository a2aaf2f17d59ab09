"""Plain properties of a picture, which need no model."""
