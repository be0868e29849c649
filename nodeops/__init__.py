"""nodeops keeps a batch cluster exactly as large as its work."""

__version__ = "0.2.0"
