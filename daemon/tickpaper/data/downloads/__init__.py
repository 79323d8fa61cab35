"""Downloads of Bybit's past: candles over REST, and the daily archives."""
