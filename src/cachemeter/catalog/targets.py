"""Who a call goes to: the provider, named from the host, and the model with its capability."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from ..bounded import BoundedDict
from ..model.capability import Capability
from ..model.labels import CappedLabels, clean
from ..model.target import Target
from .capabilities import NOTHING_ASKED, Asked, capability_of
from .other_hosts import HOSTS

# Host pattern and provider name, which follows the GenAI conventions where they have one.
_HOSTS = (
    (r"api\.anthropic\.com|claude\.googleapis\.com|aws-external-anthropic\.[\w-]+\.api\.aws", "anthropic"),
    (r"api\.openai\.com", "openai"),
    (r"(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)|azure-api\.net", "azure.ai.openai"),
    (r"api\.cognitive\.microsoft\.com", "azure.ai.openai"),
    (r"(inference|models)\.ai\.azure\.com", "azure.ai.inference"),
    (r"bedrock[\w-]*\.[\w.-]+\.(amazonaws\.com|api\.aws)", "aws.bedrock"),
    (r"generativelanguage\.googleapis\.com", "gcp.gemini"),
    (r"[\w-]*aiplatform\.([\w.]+\.)?googleapis\.com", "gcp.vertex_ai"),
    (r"deepseek\.com", "deepseek"),
    (r"groq\.com", "groq"),
    (r"mistral\.ai", "mistral_ai"),
    (r"x\.ai", "x_ai"),
    (r"openrouter\.ai", "openrouter"),
    (r"together\.(xyz|ai)", "together"),
    (r"fireworks\.ai", "fireworks"),
    (r"perplexity\.ai", "perplexity"),
    (r"cerebras\.ai", "cerebras"),
    (r"cohere\.(ai|com)", "cohere"),
    (r"moonshot\.(ai|cn)", "moonshotai"),
    (r"githubcopilot\.com", "github-copilot"),
    (r"huggingface\.co", "huggingface"),
    (r"cloudflare\.com", "cloudflare"),
    (r"(azure)?databricks\.(com|net)", "databricks"),
    (r"snowflakecomputing\.com", "snowflake"),
    (r"heroku\.com", "heroku"),
    (r"avian\.io", "avian"),
    (r"doubleword\.ai", "doubleword"),
    (r"crusoecloud\.com", "crusoe"),
)
# Only their makers sell these models, so an unknown host that serves one is a proxy for the maker.
_MAKERS = (
    (r"(\w+\.)?(anthropic\.claude|amazon\.)|arn:aws[\w-]*:bedrock", "aws.bedrock"),
    (r"(anthropic/)?claude", "anthropic"),
    (r"(openai/)?((chat)?gpt-\d|o[134]\b)", "openai"),
    (r"(google/|gemini/|models/)?gemini", "gcp.gemini"),
)
_HOST_PATTERNS = tuple((re.compile(rf"(^|\.)({pattern})$"), name) for pattern, name in _HOSTS)
_PROVIDERS = frozenset(name for _, name in _HOSTS)
_MAX_TARGETS = 512


def _named_provider(wire: str, host: str, path: str, model: str, hint: str | None) -> str | None:
    named = next((name for pattern, name in _HOST_PATTERNS if pattern.search(host)), None)
    if named is None:
        return hint or ("gcp.vertex_ai" if "/locations/" in path else None)
    if not named.startswith("azure."):
        return named
    # One Foundry resource serves three APIs. Anthropic runs its own, and its SDK's spans name it so.
    if wire == "anthropic" or hint == "anthropic" or model.lower().startswith("claude"):
        return "anthropic"
    return "azure.ai.inference" if hint == "azure.ai.inference" or path.startswith("/models") else named


class Targets:
    def __init__(
        self, aliases: Mapping[str, str], capabilities: Mapping[str, Capability], labels: CappedLabels
    ) -> None:
        self._aliases = aliases
        self._capabilities = capabilities
        self._known: BoundedDict[tuple[str, str, str, str | None, Asked], Target] = BoundedDict(_MAX_TARGETS)
        self._labels = labels

    def find(
        self, wire: str, url: str, model: str, provider: str | None = None, asked: Asked = NOTHING_ASKED
    ) -> Target:
        """`provider` is what the caller knows of it when there is no telling from the URL."""
        key = (wire, url, model, provider, asked)
        target = self._known.get(key)
        if target is None:
            target = self._known[key] = self._resolve(*key)
        return target

    def _resolve(self, wire: str, url: str, model: str, hint: str | None, asked: Asked) -> Target:
        parts = urlsplit(url)
        host = parts.hostname or ""
        real = self._aliases.get(model, model)
        named = _named_provider(wire, host, parts.path, real, hint)
        maker = next((name for pattern, name in _MAKERS if re.match(pattern, real.lower())), None)
        provider = clean(named or maker or host or "unknown")
        declared = self._capabilities.get(model) or self._capabilities.get(real)
        served_by = named or next((name for pattern, name in HOSTS if re.search(rf"(^|\.)({pattern})$", host)), None)
        return Target(
            provider,
            clean(model),
            real,
            declared or capability_of(wire, served_by, real, asked),
            f"{parts.scheme}://{host}{parts.path}",
            host,
            parts.port or {"https": 443, "http": 80}.get(parts.scheme),
            provider if provider in _PROVIDERS else self._labels[provider],
            self._labels[model],
        )
