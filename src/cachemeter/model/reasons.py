"""Why a figure is not known: a fixed code for labels, and one sentence for people."""

CALL_FAILED = "call-failed"
NO_USAGE = "no-usage"
NO_CACHE_FIELDS = "no-cache-fields"
NO_INPUT_COUNT = "no-input-count"
USAGE_NOT_REQUESTED = "include_usage-not-set"
STREAM_ENDED_EARLY = "stream-ended-early"
BODY_NOT_READ = "body-not-read"
INVALID_COUNT = "invalid-count"
CONTRADICTORY_COUNTS = "contradictory-counts"
UNTRUSTED_ZERO = "untrusted-zero"
NO_CACHE = "no-cache"
STRATEGY_DECLINED = "strategy-declined"
INTERNAL_ERROR = "internal-error"

UNKNOWN_MODEL = "unknown-model"
MODEL_HIDDEN = "model-hidden"
NO_RATE = "no-rate"
NO_TIER_RATE = "no-tier-rate"
NO_REGION_RATE = "no-region-rate"
REGION_UNKNOWN = "region-unknown"
CHARGE_NOT_SPLIT = "charge-not-split"
CHARGE_WITHOUT_RATES = "charge-without-rates"
NO_WRITE_COUNT = "no-write-count"
WRITES_NOT_REPORTED = "writes-not-reported"
WRITE_LIFETIME_UNKNOWN = "write-lifetime-unknown"
NO_OUTPUT_COUNT = "no-output-count"
OUTPUT_CUT_SHORT = "output-cut-short"
NO_OUTPUT_RATE = "no-output-rate"
OUTPUT_NOT_RECORDED = "output-not-recorded"

PROMPT_ON_SERVER = "prompt-on-server"
PROMPT_UNREADABLE = "prompt-unreadable"
PROMPT_TOO_LARGE = "prompt-too-large"
PROMPT_NOT_SEEN = "prompt-not-seen"
SERVER_TOOLS = "server-tools"
NO_EARLIER_CALL = "no-earlier-call"
PAST_NOT_SEEN = "past-not-seen"
PAST_FORGOTTEN = "past-forgotten"
ABOUT_THE_PAST = (NO_EARLIER_CALL, PAST_NOT_SEEN, PAST_FORGOTTEN)
"""The call's own prompt was read and planned."""
PARENT_MISSING = "parent-missing"
ORDER_UNKNOWN = "order-unknown"
FROM_A_LATER_RELEASE = "later-release"
PROMPT_CUT = "prompt-cut"

# What a log does not show of a call whose prompt it has. `engine.blind_spots` says which causes each rules out.
RESHAPED = "prompt-reshaped"
MEDIA_DROPPED = "media-dropped"
MAY_BE_SAMPLED = "may-be-sampled"
SAMPLED = "sampled"
COARSE_TIMES = "coarse-times"
NO_TIMES = "no-times"

BATCH = "batch"
BACKGROUND = "background"
LIVE_SESSION = "live-session"
HOSTED_AGENT = "hosted-agent"
EXPLICIT_CACHE = "explicit-cache"
PASSTHROUGH = "passthrough"
OTHER_ROUTE = "other-route"
REPLAYED = "replayed"

MEASURED = "The provider reported cache token counts."

SENTENCES = {
    CALL_FAILED: "The call failed before the provider reported cache usage.",
    NO_USAGE: "The response carried no usage.",
    NO_CACHE_FIELDS: "The response's usage had no cache read count; some providers omit it on a miss.",
    NO_INPUT_COUNT: "The response's usage had no input count.",
    USAGE_NOT_REQUESTED: 'This chat stream carried no usage: pass stream_options={"include_usage": True}.',
    STREAM_ENDED_EARLY: "The stream ended, or was closed, before any usage arrived.",
    BODY_NOT_READ: "The application did not read the response body through.",
    INVALID_COUNT: "A token count in the response was not a whole number of zero or more.",
    CONTRADICTORY_COUNTS: "The response's cache counts add up to more than the total that they are part of.",
    UNTRUSTED_ZERO: "Another instrumentation recorded a cache count of 0, which it may write for a missing count.",
    NO_CACHE: "This model is declared to have no prompt cache, or to report no cache usage.",
    STRATEGY_DECLINED: "The application's own strategy gave no metrics for this call.",
    INTERNAL_ERROR: "cachemeter failed while reading this call; its log has the fault.",
    UNKNOWN_MODEL: "No price is listed for this model: pass prices= or aliases= to instrument().",
    MODEL_HIDDEN: "The ARN hides its model, so capability and price are unknown: pass aliases= to instrument().",
    NO_RATE: "The price list has no rate for one of this call's token classes: pass prices= to instrument().",
    NO_TIER_RATE: "The price list has no rates for this call's service tier: pass prices= to instrument().",
    NO_REGION_RATE: "The price list has no rates for this model in this region: pass prices= to instrument().",
    REGION_UNKNOWN: "This model's price depends on the endpoint, which was not seen: pass prices= to instrument().",
    CHARGE_NOT_SPLIT: "The response states a total that is not the list's, and not how much of it was for input.",
    CHARGE_WITHOUT_RATES: "The response states a charge that no listed rates explain: pass prices= to instrument().",
    NO_WRITE_COUNT: "This model bills cache writes, and the response had no write count.",
    WRITES_NOT_REPORTED: "The provider reports no cache writes for this model.",
    WRITE_LIFETIME_UNKNOWN: "Cache writes are priced by lifetime, and this call's lifetimes are not known.",
    NO_OUTPUT_COUNT: "The response's usage had no output count.",
    OUTPUT_CUT_SHORT: "The stream ended, or was closed, before its final output count. The output is still billed.",
    NO_OUTPUT_RATE: "There is no rate for this call's output: pass prices= with Price(output=...) to instrument().",
    OUTPUT_NOT_RECORDED: "An earlier cachemeter wrote the record, with too little in it to price the output.",
    PROMPT_ON_SERVER: "Part of the prompt is held on the provider's server.",
    PROMPT_UNREADABLE: "The request is not in a shape that cachemeter reads.",
    PROMPT_NOT_SEEN: "The call was metered from a span or a log that has no prompt to compare.",
    PROMPT_CUT: "The log holds only part of the prompt, since it was truncated or redacted.",
    RESHAPED: "The log has the prompt in a form of its own, and the cause may lie in what that leaves out.",
    MEDIA_DROPPED: "The log leaves out the data of images and files, so two that differ can look the same.",
    MAY_BE_SAMPLED: "Part of the cause depends on which calls came between, and traces may leave some out.",
    SAMPLED: "The traces are sampled, so calls that wrote or renewed an entry are missing.",
    COARSE_TIMES: "The log's times do not show which calls overlapped.",
    NO_TIMES: "A batch does not say when each of its requests ran, or in which order.",
    SERVER_TOOLS: "The provider made several passes, so the counts cover more than the prompt that was sent.",
    NO_EARLIER_CALL: "There was no earlier call of this site, model and account to compare it with.",
    PAST_NOT_SEEN: "Earlier turns of its conversation were not seen here; another worker may have sent them.",
    PAST_FORGOTTEN: "Earlier prompts that it may repeat are not remembered, since the memory of prompts is full.",
    PARENT_MISSING: "The record holds only what is new since an earlier one, which is not among those read.",
    ORDER_UNKNOWN: "The call's place among the others is not known, as when two workers' clocks differ.",
    FROM_A_LATER_RELEASE: "The record gives a reason that only a later cachemeter knows.",
    PROMPT_TOO_LARGE: "The request is past cachemeter's limits on size, blocks or nesting.",
    BATCH: "Batches were sent and not metered. Each can hold many calls.",
    BACKGROUND: "Background requests and async invocations were sent and not metered, since their usage comes later.",
    LIVE_SESSION: "WebSocket, Realtime or Live sessions were opened and not metered. Each can hold many calls.",
    HOSTED_AGENT: "Work was sent to assistants, agents or other services that call models, and not metered.",
    EXPLICIT_CACHE: "Explicit caches were created. Writing and storing them is not metered; reads from them are.",
    PASSTHROUGH: "Requests were sent through LiteLLM's passthrough routes and not metered.",
    OTHER_ROUTE: "Requests were sent to a model by a route that cachemeter does not read, and not metered.",
    REPLAYED: "Middleware or a response cache answered in the provider's place, so nothing was billed again.",
}

DAMAGED_LINE = "damaged-line"
REPEATED_RECORD = "repeated-record"
MISSING_RECORD = "missing-record"
NOT_RECORDS = "not-records"
UNREADABLE_FILE = "unreadable-file"
UNUSABLE_ENTRY = "unusable-entry"
TOO_LARGE = "too-large"
TOO_DEEP = "too-deep"
BOMB = "compression-bomb"

# What a report from files left out: the thing that is counted, and the rest of its sentence.
SKIPPED = {
    DAMAGED_LINE: ("line", "cut short or damaged"),
    REPEATED_RECORD: ("record", "given twice"),
    MISSING_RECORD: ("record", "made by these workers and not found, as after a rotation or a full disk"),
    NOT_RECORDS: ("file", "with no cachemeter records, and in no log format that cachemeter reads"),
    UNUSABLE_ENTRY: ("log item", "that could not be used"),
    TOO_LARGE: ("file", "from where one JSON value passes the limit of 128 MB: write an entry on each line"),
    TOO_DEEP: ("JSON value", "nested beyond the limit of about 1,000 levels"),
    BOMB: ("file", "from where it unpacks to over 500 times its size (5,000 for Zstandard), or an entry a byte"),
    UNREADABLE_FILE: ("file", "not readable to the end"),
}


def explain(code: str) -> str:
    return f"{code}: {SENTENCES[code]}"
