"""It fails until the clock is taken out of shop.py."""

import shop


def test_the_prompt_can_be_cached(prompt_cache):
    shop.answer("Where is my order?")
    shop.answer("Can I return it?")
