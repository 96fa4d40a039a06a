.PHONY: check-install

# Checks the last commit, not the working tree.
check-install: $(VENV)/.dev
	$(BIN)/pytest -q checks/install
