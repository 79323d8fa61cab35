"""The engine over files: replay, verify and shadow."""
