"""Each step reads the store, perhaps calls an adapter, and records the result. Steps return work; `tasks` sends it."""
