"""Compiled loops: selective search, RoI pooling, box overlap and suppression."""
