"""Grafana dashboards and Prometheus alert rules, as package data. `make dashboards` generates them."""
