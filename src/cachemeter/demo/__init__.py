"""What `cachemeter demo` runs: `story` deploys the `releases` of a `shop` to `workers`, and tells what happened.

Only `shop` imports the anthropic and openai SDKs, and only the workers import `shop`.
"""
