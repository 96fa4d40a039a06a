"""Importing this keeps every library on loopback: dummy keys, no price downloads, no uploads."""

import os

_AMBIENT = ("OTEL_", "CACHEMETER_", "ANTHROPIC_", "OPENAI_", "AWS_", "LANGSMITH_", "LANGCHAIN_", "LOGFIRE_")

for name in [name for name in os.environ if name.startswith(_AMBIENT)]:
    del os.environ[name]
os.environ.update(
    ANTHROPIC_API_KEY="dummy",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_SECRET_ACCESS_KEY="dummy",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    NO_PROXY="127.0.0.1",
    OPENAI_API_KEY="dummy",
    OTEL_METRICS_EXPORTER="none",
    OTEL_TRACES_EXPORTER="none",
    no_proxy="127.0.0.1",
)
