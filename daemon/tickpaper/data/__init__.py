"""Files in: recordings, archives, candles and downloads."""
