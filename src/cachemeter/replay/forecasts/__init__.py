"""Forecasts: recorded calls, replayed with one thing changed.

Theory of operation
-------------------
Each call first goes through a model of the provider's cache with the markers that it really had. That replay does
three jobs. It finds how many tokens the call's prefixes have. It finds what the model cannot explain, such as a read
from a cache that was warm already or an entry lost early, which then holds in every scenario. And its bill is set
against the measured one: where they differ, the model does not fit the site, and its forecasts are unknown.

A *scenario* is the same calls with one change, made at every site at once, and with a provider's cache of its own.
A saving is the replay's bill less the scenario's, so an error that both share drops out.

Parts
-----
`forecaster`  The events and the rows. It alone calls the parts below.
`recorded`    The replay as recorded. It gives the `Replayed` call that all scenarios share.
`sizes`       The tokens of each prefix, from the counts of all the calls that had it.
`differences` The same for a prefix at which no count ends.
`scenario`    What the next two share.
`long_lifetime` The scenario in which the application's own markers ask for it.
`planned`     The scenarios `apply` and `apply-long`, in which each worker has an engine of its own.
`borrowing`   The calls that `planned` need not plan, since the markers that it would find are at hand.
`stretches`   Which calls `planned` plans, when there are too many to plan all.
`keep_alive`  That scenario, for every number of pings at once.
`tally`       What one change rests on at one site, and whether that is enough for a figure.
"""
