.PHONY: check-llama

LLAMA := .cache/llama

# Needs micromamba on PATH. The first run downloads a server and a model, about 1.5 GB on disk.
check-llama: $(VENV)/.dev $(LLAMA)/server/bin/llama-server $(LLAMA)/model.gguf
	$(BIN)/pytest -q checks/llama

$(LLAMA)/server/bin/llama-server:
	micromamba create --yes --quiet --prefix $(abspath $(LLAMA))/server --channel conda-forge 'llama.cpp=*=cpu*'

$(LLAMA)/model.gguf: checks/llama/convert_model.py
	$(PYTHON) -m venv $(LLAMA)/converter
	$(LLAMA)/converter/bin/python -m pip install --quiet gguf huggingface_hub ml_dtypes safetensors
	HF_HUB_DISABLE_TELEMETRY=1 $(LLAMA)/converter/bin/python $< $(LLAMA)/source $@.part
	mv $@.part $@
