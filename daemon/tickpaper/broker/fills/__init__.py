"""Fill models: what an order can get from a book, or from candles."""
