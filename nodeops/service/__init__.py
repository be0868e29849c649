"""The processes that make up a running nodeops, and their supervision."""
