"""Running the engine over files: replay, datasets, shadow orders and verification."""
