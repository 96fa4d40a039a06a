"""What `cachemeter demo` runs. Its modules import the anthropic and openai SDKs."""
