"""What `storage.retention_days` deletes and thins. Without it, none of this runs."""
