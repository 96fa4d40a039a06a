"""Other tools' logs and spans, as records.

A reader turns each log entry or span about a call into a `Mention`, which holds no text. One call can have several,
from layers of instrumentation, from a retried export or from two logs. The `Joiner` makes one of them, and `Records`
prices that and gives an ordinary record, with the log's *blind spots*: what it could not show of the call.

For files, `logs` sorts the mentions first. A server joins them as they arrive, in `replay.received`.
"""
