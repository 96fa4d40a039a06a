.PHONY: check-logs

check-logs: .cache/peers/.installed .cache/node/.installed
	.cache/peers/bin/pytest -q --disable-warnings checks/logs

.cache/node/.installed: checks/logs/package.json
	mkdir -p $(@D)
	cp $< $(@D)
	npm install --prefix $(@D) --silent
	@touch $@
