"""From usage to figures: the recorder, prices, miss diagnosis and the report."""
