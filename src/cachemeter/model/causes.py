"""The causes of a miss, each with its fix."""

COLD_START = "cold-start"
NOT_MARKED = "not-marked"
BELOW_MINIMUM = "below-minimum"
EXPIRED = "expired"
MODEL_CHANGED = "model-changed"
SETTINGS_CHANGED = "settings-changed"
TOOLS_CHANGED = "tools-changed"
TOOLS_REORDERED = "tools-reordered"
KEY_ORDER = "key-order"
SYSTEM_CHANGED = "system-changed"
HISTORY_REWRITTEN = "history-rewritten"
HISTORY_TRIMMED = "history-trimmed"
LOOKBACK_EXCEEDED = "lookback-exceeded"
CONCURRENT_WRITE = "concurrent-write"
ACCOUNT_CHANGED = "account-changed"
NEW_CONTENT_FIRST = "new-content-first"
MARKERS_DROPPED = "markers-dropped"
CONTEXT_CLEARED = "context-cleared"
THINKING_STRIPPED = "thinking-stripped"
UNEXPLAINED = "unexplained"

FIXES = {
    COLD_START: "Nothing to fix: no earlier call had left this content in the cache.",
    NOT_MARKED: 'Mark the end of what repeats, and a conversation\'s last block, or use caching="apply".',
    BELOW_MINIMUM: "The repeated prefix is shorter than the model's minimum: put more stable content before its end.",
    EXPIRED: "The entry expired between calls: call more often, or use the long lifetime where it pays.",
    MODEL_CHANGED: "Each model has its own cache: keep a conversation on one model.",
    SETTINGS_CHANGED: "Keep tool choice, thinking, effort, output format and cache key the same between calls.",
    TOOLS_CHANGED: "Send the same tool definitions on every call, and move what varies into a message.",
    TOOLS_REORDERED: "Sort the tools by name before sending them.",
    KEY_ORDER: "Build this block's JSON keys in a fixed order.",
    SYSTEM_CHANGED: "Move the text that changes out of the system prompt, to the end of the last message.",
    HISTORY_REWRITTEN: "Send earlier messages back unchanged, or put the marker before the part that changes.",
    HISTORY_TRIMMED: "Trim the history in large steps, not on every turn.",
    LOOKBACK_EXCEEDED: 'Keep a marker at the previous turn\'s end, as caching="apply" does.',
    CONCURRENT_WRITE: 'Let the first response start before sending the rest, or use caching="apply", hold_fan_out=5.',
    ACCOUNT_CHANGED: "Each account and region has its own cache: keep a conversation on one API key and one host.",
    NEW_CONTENT_FIRST: "Put the text that every call repeats first, and what is new after it.",
    MARKERS_DROPPED: "The markers had no effect: a gateway is probably dropping them, so use one that passes them on.",
    CONTEXT_CLEARED: "The provider cleared earlier turns: set clear_at_least, so that it clears seldom and much.",
    THINKING_STRIPPED: "This model drops earlier thinking at a user's turn: set clear_thinking's keep to \"all\".",
    UNEXPLAINED: "The prefix was unchanged and in time: check routing between accounts or regions, and the cache key.",
}

# Where one of these fits a miss better, it stands in for its cause's own fix.
SPLIT_AND_MARK = "Split this block where its shared part ends, and put the marker on the shared part."
REORDER_AND_MARK = "Put the text that every call repeats first, in a marked block, and what is new after it."
MARK_EARLIER = "Move the marker to the last block that stays the same."
MARK_A_DEVELOPER_MESSAGE = "Instructions take no marker: send what repeats in a developer message, and mark that."
MARK_AFTER_THE_TOOLS = "Tools take no marker here: put a fixed system message after them, and mark that."
MARK_BY_HAND = "Mark the end of what repeats, and a conversation's last block, in your own code."
MARK_THE_PREVIOUS_TURN = "Keep a marker at the previous turn's end."
DECLARE_THE_HOST = "If this host passes markers on, declare the model's Capability, or mark the end of what repeats."
USE_RESPONSES = "This API takes no markers for this model: call it through Responses, and mark the end of what repeats."
WAIT_FOR_THE_END = 'Let the first response end before sending the rest, or use caching="apply", hold_fan_out=30.'
WAIT_BY_HAND = "Let the first response start before sending the rest."
MARK_AND_WAIT = 'Use caching="apply", hold_fan_out=5, or mark what these calls share and let one response start first.'
MARK_FOR_A_SURE_HIT = "This host's free cache promises no hit: if it misses often, mark the end of what repeats."
MARK_BEFORE_THE_CHANGE = "Put the last marker before the message that changes once it has been answered."
PASS_ON_THE_LIFETIME = "A gateway is probably dropping the marker's ttl: use one that passes it on."
USE_THE_LONG_LIFETIME = "The entry expired between calls: use the long lifetime at this site."
CALL_MORE_OFTEN = "The entry expired between calls: send them closer together, or keep it alive with a small call."
STOP_MARKING = "Calls come further apart than any lifetime, so each write is wasted: send no markers here."
NOTHING_TO_FIX = "Nothing to fix: no lifetime spans such a pause."

# For where `apply` would not do it.
BY_HAND = {FIXES[NOT_MARKED]: MARK_BY_HAND, FIXES[LOOKBACK_EXCEEDED]: MARK_THE_PREVIOUS_TURN}
