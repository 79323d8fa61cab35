"""Money: balances, positions, margin and funding. All of it is Decimal."""
