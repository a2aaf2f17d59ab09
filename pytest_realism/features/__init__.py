"""Per-frame features: computed once, here or on a cluster, and cached by content."""
