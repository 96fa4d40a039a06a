PEERS ?= official openllmetry openinference logfire
PEER_PYTEST = .cache/peers/bin/pytest -q --disable-warnings --peer=$*
OLDER_PEER_PYTEST = .cache/peers-older/bin/pytest -q --disable-warnings checks/peers/test_clients.py

.PHONY: check-peers check-peers-older

check-peers: $(PEERS:%=check-peer-%) check-peers-older

check-peer-%: .cache/peers/.installed
	for setup in before after unpatched by-hand; do \
		$(PEER_PYTEST) --setup=$$setup checks/peers/test_clients.py || exit; \
	done
	for setup in after by-hand; do for clients in "" ,anthropic,openai; do \
		$(PEER_PYTEST) --setup=$$setup --libraries=langchain,openai_agents$$clients checks/peers/test_frameworks.py || exit; \
	done; done

check-peers-older: .cache/peers-older/.installed
	for setup in before after; do \
		$(OLDER_PEER_PYTEST) --setup=$$setup --peer=logfire --libraries=anthropic,openai && \
		$(OLDER_PEER_PYTEST) --setup=$$setup --peer=openinference --libraries=openai -k 'not messages' || exit; \
	done

.cache/peers/.installed: checks/peers/requirements.txt checks/frameworks/requirements.txt
.cache/peers-older/.installed: checks/peers/requirements-older.txt
.cache/peers/.installed .cache/peers-older/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable . --requirement $(firstword $(filter checks/peers/%,$^))
	@touch $@
