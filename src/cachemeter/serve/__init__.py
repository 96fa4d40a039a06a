"""`cachemeter serve`: an OTLP/HTTP receiver with a live report. `replay.received` gives the theory.

One thread reads requests and appends to the journal, and another follows the journal and works out the report. So a
server that has just started takes requests while it is still going through its past.

Parts
-----
`app`       The HTTP routes, and the threads.
`access`    Who may read and write.
`protocol`  OTLP's encodings, limits and answers.
`batching`  From a request to a batch with no text.
`writer`    Appending to the journal.
`follower`  From the journal to the report.
`last_page` The page from before a restart.
`metrics`   The fleet's metrics, and `exporting`, which sends them.
"""
