"""When a model is fitted again, and the process that fits it. That process runs `training/worker.py`."""
