"""Forecast bills against the bills that follow once the change is made."""
