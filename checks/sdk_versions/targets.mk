.PHONY: check-sdk-versions

# ROWS="oldest otel1.39" runs only those.
check-sdk-versions:
	$(PYTHON) checks/sdk_versions/matrix.py $(ROWS)
