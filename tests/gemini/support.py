"""Clients and replies for Gemini."""

from cachemeter.simulator.reply import json_reply, sse_reply

MODEL = "gemini-2.5-flash"
USAGE = {"promptTokenCount": 1000, "cachedContentTokenCount": 800, "candidatesTokenCount": 5}


def client_for(server, *, vertex=False, backend="httpx"):
    import httpx2
    from google import genai
    from google.oauth2.credentials import Credentials

    options = {"base_url": server.url, "httpx_client": httpx2.Client(verify=False, trust_env=False)}
    if backend == "httpx":
        options["httpx_async_client"] = httpx2.AsyncClient(verify=False, trust_env=False)
    cloud = {"project": "project", "location": "global", "credentials": Credentials("dummy")}
    return genai.Client(vertexai=vertex, http_options=options, **(cloud if vertex else {"api_key": "dummy"}))


def generated(usage=USAGE, text="Hi.", **more):
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": MODEL, "responseId": "r1", **more}


def generate_reply(usage=USAGE):
    return json_reply(generated(usage))


def stream_reply(usage=USAGE):
    return sse_reply([generated({"promptTokenCount": 990}), generated(usage), generated({"candidatesTokenCount": 9})])
