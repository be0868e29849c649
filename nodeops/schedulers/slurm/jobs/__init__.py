"""Reads the jobs, and works out what one pending job needs. Start at `squeue` and at `demand`."""
