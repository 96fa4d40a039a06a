PAGE := $(CURDIR)/.cache/page

.PHONY: check-page page-screenshot

# Both need chromium. The scenes' pages and screenshots stay in .cache/page, to be looked at.
check-page: $(PAGE)/venv/.installed
	$(PAGE)/venv/bin/pytest -q checks/page

page-screenshot: $(PAGE)/venv/.installed
	$(PAGE)/venv/bin/python -m checks.page.screenshot docs/images

$(PAGE)/venv/.installed: pyproject.toml
	$(PYTHON) -m venv $(PAGE)/venv
	$(PAGE)/venv/bin/pip install --quiet --editable '.[demo]' playwright pytest
	@touch $@
