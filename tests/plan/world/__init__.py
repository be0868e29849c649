"""The real planner, steps and operator's requests, around a store, a scheduler and a provider in memory."""
