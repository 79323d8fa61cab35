"""From a wish to orders."""
