"""Every threshold of the engine, and where it comes from.

"By judgement" means that no measurement singles the value out: the benchmarks meet their targets with it, and a
nearby one may do as well. Each figure for a bill is from the simulated provider, on the placement benchmark's seeds 1
and 2. `make check-thresholds` makes each value badly wrong in turn, and fails if no test notices.
"""

# ---- Memory. Together these keep a process's growth near 75 MB (`make bench-scale`).

HISTORY_BYTES = 32 * 1024 * 1024
"""What remembered prompts may take in a live process: room for 10,000 conversations of four turns."""
BYTES_PER_PROMPT, BYTES_PER_BLOCK, BYTES_PER_INDEX_KEY = 1700, 68, 94
"""What CPython 3.11 takes for each, by tracemalloc. A key takes 60, and up to 150 in a dict that has dropped many."""
HISTORY_BYTES_PER_ENTRY = 2700
"""One cache entry is kept for so much history: a remembered prompt has one or two."""
MOST_OFFERS, MOST_SITES = 8_000, 400
"""Prefixes whose reuse is awaited, and pairs of site and model that placement learns about: twice the named sites."""
MOST_ORIGINS, MOST_MEDIA = 4_000, 8_000
"""Triples of site, account and model whose latest prompts are known, and images and files whose tokens are."""

# ---- Finding a prompt's relatives

TAIL_ANCHORS = 3
"""A prompt is found by so many of its last blocks, as the next request may drop a note or two. By judgement."""
MOST_RELATIVES = 4
"""Canned turns match many conversations, and each relative costs a comparison. By judgement."""
HEAD_ANCHOR_CHARACTERS = 96
"""A head is found by its opening or ending of this length, more than a stock first sentence. By judgement."""
FIRST_SENDERS_KEPT = 8
"""A prompt remembers who first sent each of its latest turns. Clock errors reorder only a few. By judgement."""

# ---- What is repeated

RECENT_PROMPTS = 8
"""Content in all but one of so many is the site's own. A passage in every second prompt passes that 4 times in 100."""
FEWEST_RECENT_PROMPTS = 3
"""Until a site has so many, what two questions share may be chance."""
TEMPLATE_CHARACTERS = 4096
"""Even then, a shared stretch this long is a template: it could be cached by itself, and few passages are so long."""
ALMOST_WHOLE_SHARE = 0.9
"""A head or a question with this share of one earlier one is that one, edited. Draws from a pool share less."""
EDITED_SHARE = 0.6
"""A block with this share of another is an edit of it. By judgement: agents' own instructions share less."""
TELLING_BYTES = 200
"""One matching block shorter than this, such as a greeting, can match by chance. By judgement."""

# ---- Whether a shortfall is a miss

NOISE_TOKENS = 8
"""A chat template's opening matches whatever the prompt: llama-server reads 3 tokens on a total miss."""
ESTIMATE_ERROR = 0.15
"""Of tokens worked out from bytes, between parts of one prompt. By judgement, for prose beside code or JSON."""
WORST_ESTIMATE_ERROR = 0.3
"""Twice that. A shortfall or a margin smaller than this share of an estimate proves nothing."""
COUNT_ERROR = 0.02
"""Counts of one prefix may differ by this share between calls, since providers add framing. By judgement."""
COUNT_ERROR_TOKENS = 32
"""The part of that difference that does not grow with the prompt. By judgement."""
USUAL_MINIMUM_TOKENS, LARGEST_MINIMUM_TOKENS = 1024, 4096
"""For a model whose smallest cacheable prefix is not listed: the commonest and the largest in providers' docs."""
AUTOMATIC_SLACK_TOKENS = 256
"""Any automatic cache may leave so many unread: two of the steps in which OpenAI's moves."""
SMALLEST_LOSS_TOKENS = 128
"""Less is a greeting or a closing line, which is not worth a fix: the usual step of an automatic cache."""
NEGLIGIBLE_SHARE = 0.1
"""When less of the repeated content stands behind a change, the fix is to mark what stands before it."""
LONGEST_KEEP_ALIVE_SECONDS = 3600
"""With no long lifetime, a longer pause is no loss: a dozen calls to keep an entry alive cost more than its write."""
USUAL_BYTES_PER_TOKEN = 4
"""The providers' own rule of thumb. It serves until a site's counts show its own figure."""
HIT_SHARE = 0.7
"""Reading this share of an entry's estimated tokens is a hit on it: one less the worst error of an estimate."""

# ---- What a fix would save

LEAST_SHARE_TO_PAD = 1 / 3
"""Of the minimum. Padding a shorter prefix pays only if it is most of the prompt. By judgement."""
LARGE_TRIM_RATIO = 2
"""A trim that drops so many times what it keeps is a large step already. By judgement."""
UNLISTED_LONG_WRITE_PRICES: dict[float, float] = {12 * 3600: 2.5}
"""Multiples of the input price, by lifetime. GPT-5.6's is quoted second-hand, so it serves estimates and no bill."""

# ---- Other workers

OTHER_WORKER_MARGIN = 1.05
"""A read this much beyond what we saw written came from another worker. By judgement, above the count's error."""
OTHER_WORKER_WEIGHT, MOST_OTHER_WORKER_EVIDENCE = 2, 8
"""Such a read counts for two calls without one, up to eight. By judgement. The cap makes a larger weight harmless."""

# ---- The gate

FLOOR = 0.30
"""The hit rate under our markers below which they stop. It is agentfootprint's. On Claude they pay from 0.22."""
CHURN_SKILLS, CHURN_ITERATIONS = 3, 5
"""So many distinct skills within so many iterations stop the markers. Both are agentfootprint's."""
FLOOR_AFTER_CALLS, FLOOR_WINDOW_CALLS = 5, 10
"""The floor judges at least and at most so many of the latest calls. By judgement: a first call can only write."""
QUIET_CALLS = 4
"""Calls with no repeated prefix before the floor closes. By judgement."""
FIRST_HOLD_CALLS, LONGEST_HOLD_CALLS = 8, 64
"""How long it stays closed when prefixes repeat and are still not read, doubling each time. By judgement."""
PAUSE_AFTER_REJECTION_SECONDS = 900
"""A host that refused our markers gets none for this long. By judgement: about four calls an hour are sent twice."""

# ---- Learned placement. At Claude's prices a write pays from a chance of 0.26.

LIKELY, UNSURE, UNLIKELY = 0.9, 0.5, 0.1
"""The chances that a new site starts with. By judgement: they mostly set how long it stays on its side of 0.26."""
PROMPTS_AT_STAKE = 3.5
"""Openings may go by with no return until they come to so many whole prompts. By judgement."""
PATIENCE_FOR_A_TURN = 8
"""The same for later turns, in offers. By judgement."""
MOST_PATIENCE = 25
"""So many tenants or chats can start together. Each one more adds 0.3% to a bill of 80 prompts that never repeat."""
PATIENCE_WITH_OWN_MARKERS = 100
"""Before we switch off writes that an application with markers would make. By judgement: a large batch of chats."""
PATIENCE_ROUNDS = 3
"""Returns that have been slow are waited for this many times as long. At 2, the chat trace costs up to 1% more."""
PRIOR_WEIGHT, FIRM_PRIOR_WEIGHT = 3, 12
"""A prior counts as so many offers. The firm one sees 25 tenants through a slow rotation, and one chance repeat."""
EVIDENCE_KEPT = 0.99
"""The share of a rate's evidence that each decided offer keeps. At 0.97 or 0.998, the chat trace costs more."""
LATE_EVIDENCE_KEPT = 0.998
"""The same for late returns, which are rare: about one turn in thirty, on the coding agents' trace."""
DOUBLINGS_PER_SIZE_CLASS = 2
"""Long pasted texts come back less often than short turns. With no classes, the chat trace costs 0.5% more."""
DEEPEST_LEARNED_TURN = 24
"""Each turn of a conversation has its own rate up to this one, which bounds memory. Deeper ones share the last."""
TOGETHER_SECONDS = 1
"""A call that follows another so soon cannot read what that one writes. Later, a response may have started unseen."""
FEWEST_BYTES_PER_TOKEN = 2.5
"""For telling whether a prefix reaches the minimum. A marker below it costs nothing, so this errs towards marking."""
USUAL_READ_PRICE, USUAL_WRITE_PRICE, USUAL_LONG_WRITE_PRICE = 0.1, 1.25, 2.0
"""Multiples of the input price, for a model that has no listed one. They are Anthropic's published ones."""

# ---- Hosts with a free cache

FREE_CACHE_CALLS = 50
"""So many of a site's latest unmarked calls show whether it works. A lone miss among them starts no markers."""

# ---- Holding a fan-out

FEWEST_TOKENS_TO_WAIT_FOR = 1024
"""A call waits only to read so many more: the commonest minimum. Less saves a fraction of a cent. By judgement."""
MOST_OPENINGS = 4_000
"""Long texts whose openings are known to be cached, which bounds memory. Forgetting one costs a needless wait."""

# ---- Writes that expire unread

ENTRIES_PER_AWAITED_WRITE = 2
"""One write is watched for so many entries kept, which bounds memory. By judgement: most are read within a turn."""
