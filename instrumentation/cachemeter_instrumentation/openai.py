"""The openai SDK, with its Azure client, against any compatible server."""

from typing import Any

from cachemeter.wires.openai import CHAT, RESPONSES

from .stainless import patch_clients

_WIRES = {"/chat/completions": CHAT, "/completions": CHAT, "/responses": RESPONSES, "/responses/compact": RESPONSES}


def patch(openai: Any) -> None:
    # Some peers capture `request` and so hide a later wrap of it. The inner method works in either order.
    patch_clients(openai._base_client, ("_request_with_retries", "request"), _WIRES)
