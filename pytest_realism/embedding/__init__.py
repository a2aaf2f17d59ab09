"""Evidence from image encoders: distances to real frames, and linear probes."""
