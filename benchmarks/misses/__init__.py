"""Whether cachemeter names the cause of each miss, and stays quiet on healthy traffic."""
