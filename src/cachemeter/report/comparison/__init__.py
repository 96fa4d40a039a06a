"""Two sets of calls, set against each other.

A *side* is one set: a release, a period or a folder. `sides` sums a side's calls into a *standing* for each site, with
an `outline` of the site's typical prompt. A baseline is a side that was stored. `changes` sets two sides against each
other, with `edits` for the prompts, `limits` judges the changes, and `text` prints them.
"""
