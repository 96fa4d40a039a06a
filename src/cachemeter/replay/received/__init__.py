"""What `cachemeter serve` received, as events for the engine.

Theory of operation
-------------------
The server turns each request into a *batch* that holds no text, and appends it to its *journal* with the time of its
arrival, before it answers. Everything else is worked out from the journal alone, with those times as the clock. So the
running server, one that has restarted and `cachemeter report` all go the same way, and come to the same report.

A batch holds workers' records, and what spans said. Each waits a little for the other mentions of its call, and the
call then waits for calls that came before it. What arrives after that is taken as it comes.

Parts
-----
`stored`    A batch as a line of the journal.
`journal`   Finding the journal's files, and reading them.
`intake`    From batches to events. It alone calls the parts below.
`numbers`   Which of a worker's records have come, to tell repeats and gaps.
`shapes`    Prompts that wait for their parents.
`late_agents` The site of a call whose agent's span has not come yet.
`ordering`  Calls in order of time, as far as a short wait allows.
"""
