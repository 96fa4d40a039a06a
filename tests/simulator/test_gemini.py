import pytest
from google import genai


@pytest.mark.parametrize(("model", "read"), [("gemini-2.5-flash", 2944), ("gemini-3.1-pro", None)])
def test_the_cached_count_appears_only_on_a_hit(base_url, provider, model, read):
    client = genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": base_url})
    request = {"model": model, "config": {"system_instruction": "a" * 12000}}
    assert client.models.generate_content(contents="one", **request).usage_metadata.cached_content_token_count is None
    chunks = list(client.models.generate_content_stream(contents="two", **request))
    assert "".join(chunk.text or "" for chunk in chunks) == provider.reply_text
    assert chunks[-1].usage_metadata.cached_content_token_count == read
