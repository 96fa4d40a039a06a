.PHONY: check-recipes

# It needs redis-server, curl and Node.js.
check-recipes: .cache/recipes/.installed .cache/recipes-gateway/.installed
	.cache/recipes/bin/pytest -q checks/recipes

.cache/recipes/.installed: examples/requirements.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[serve]' --requirement $< awslambdaric
	@touch $@

# The proxy pins its own versions of the web servers.
.cache/recipes-gateway/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable . 'litellm[proxy]'
	@touch $@
