"""`cachemeter serve` under a steady load."""
