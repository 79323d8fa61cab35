"""The state folder: tape, journal, checkpoints and models. docs/formats.md describes each."""
