"""One thin module per SDK: the only code that knows an SDK's insides."""
