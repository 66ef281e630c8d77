"""The made-up company of `costmeter up --demo`: its budgets, its past, and its traffic now."""

from costmeter.local.demo.history import load_history
from costmeter.local.demo.live import live_traffic

__all__ = ["live_traffic", "load_history"]
