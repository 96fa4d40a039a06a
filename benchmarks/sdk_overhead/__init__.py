"""The CPU that cachemeter adds to each SDK."""
