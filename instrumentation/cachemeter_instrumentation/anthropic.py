"""The anthropic SDK, with its Bedrock, Vertex and Foundry clients."""

from typing import Any

from cachemeter.wires.anthropic import ANTHROPIC

from .stainless import patch_clients


def patch(anthropic: Any) -> None:
    # `_request` has a private, plain copy of the body. In versions that lack it, `request` does.
    # Both come before a cloud client rewrites the path.
    patch_clients(anthropic._base_client, ("_request", "request"), {"/v1/messages": ANTHROPIC})
