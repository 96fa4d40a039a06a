"""The engine: what calls left in providers' caches, why a call missed, and where markers would pay.

Theory of operation
-------------------
A provider caches *prefixes* of prompts. We cannot look into its cache, so the engine keeps a picture of it, built
from the calls that it is told about, and sets each call's measured reads against that picture.

It is told three things about a call, in this order: that it was `sent`, that its response `started` (others can
read what it wrote from then on), and that it `ended`. The last gives the call's one frozen `Result`. Before a call
is sent, it can also be asked to `plan` markers. Planning never changes a diagnosis, so a replay can leave it out.

The engine has no clock, lock, I/O or global state, and sees no prompt text. The same events therefore give the same
results, whether they come from the patches of one process or from the stored records of a hundred.

Terms
-----
block       The smallest part of a prompt that can end a cache entry: a tool, a system text, a part of a message.
position    A block's index in its prompt, counting tools, then the system prompt, then messages.
head        The tools and the system prompt.
tail        A prompt's last block.
piece       A line or a few lines of a block. Pieces tell an edited block from a different one.
prefix key  One number for all the blocks through a position, with the account, the model and the settings.
marker      A request's instruction to cache the prefix through a block. Providers also call it a breakpoint.
entry       A prefix that a marker wrote to the provider's cache. It is *live* while it can be read.
known       How many leading blocks of a prompt some earlier prompt had too.
closest     The latest earlier prompt that had those blocks.
relative    An earlier prompt that shares content with this one beyond their common prefix.
predecessor The earlier request of the same conversation that this one continues.
repeated    Content that is carried over from the predecessor, or that nearly every recent prompt of the site has.
miss        Content that was repeated and not read. Each thing that kept it from being read is a *fault*.

Parts
-----
`core`       The events. It alone calls the parts below, and each of those alone writes its own state.
`history`    Earlier prompts. It gives a new prompt's `Comparison` with them.
`prefix_index` The prefix keys, and the latest prompt that had each.
`cache`      The entries. It gives the `Lookup` of a new prompt's prefixes among them.
`workers`    The evidence that a site is also served by workers whose calls we don't see.
`ruler`      Tokens from bytes, between the points that `counts` gives.
`repeats`    The repeated content of a prompt, wherever it stands. `continuation` tells its predecessor.
`obstacles`  The changes that stand before that content. `edits` places one inside its block.
`diagnosis`  The verdict. `displaced` judges content behind a change, and `marked` or `automatic` a known prefix.
`fixes`      The advice that works on the call's host and wire.
`cost`       What following the fixes would have saved.
`blind_spots` What is left of a verdict when the call comes from a log that does not show everything.
`prediction` The usage that a call would get, for where no provider answers.
`placement`  The planners, the gate and the slots.
`fitting`    From a plan to the markers that are sent.
`free_cache` Whether markers may start on a host where they turn off a free cache.
`fan_out`    What calls that leave together could read from each other, if they waited.
`tuning`     Every threshold, with where it comes from.
"""
