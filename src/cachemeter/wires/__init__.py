"""One module per wire format. Pure: read a prompt, read usage, write markers."""
