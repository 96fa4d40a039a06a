# A LiteLLM proxy in front of Claude, or in front of whatever ANTHROPIC_BASE_URL names.
model_list:
  - model_name: claude-sonnet-4-6
    litellm_params:
      model: anthropic/claude-sonnet-4-6
