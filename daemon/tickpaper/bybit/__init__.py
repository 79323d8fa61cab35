"""The Bybit adapter. Its field names and addresses appear nowhere else."""
