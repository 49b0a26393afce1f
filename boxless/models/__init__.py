"""Networks, seed miners and losses."""
