"""One symbol's book, features and normaliser, computed once for all strategies."""
