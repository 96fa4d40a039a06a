"""Attribute names, spans, metrics and their export."""
