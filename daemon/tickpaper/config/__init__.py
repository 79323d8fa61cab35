"""Reading and checking the TOML file."""
