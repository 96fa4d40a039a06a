"""Python imports this before the program, because `cachemeter run` puts its folder on PYTHONPATH."""

import importlib
import os
import sys

from cachemeter.cli import exit_report

sys.path.remove(os.path.dirname(__file__))
exit_report.install()

# Hand over to the sitecustomize that this one hid. If there is none, Python expects the ImportError.
del sys.modules[__name__]
importlib.import_module(__name__)
