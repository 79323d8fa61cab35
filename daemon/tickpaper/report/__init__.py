"""The edge report: from a journal to a verdict, and to where the money went."""
