# The metrics.listen of each daemon.
- targets: ["127.0.0.1:9464"]
