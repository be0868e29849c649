"""Python imports this at start-up in every process that has this folder on PYTHONPATH."""

import loopback_guard

loopback_guard.install()
