"""The live status page: static files, and the figures that they poll."""
