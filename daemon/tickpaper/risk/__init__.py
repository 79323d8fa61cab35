"""How large a position may be, whether an order may go, and when an account must stop."""
