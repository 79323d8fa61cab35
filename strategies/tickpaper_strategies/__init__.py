"""The built-in strategies and gates. They use only the public API, as a plug-in would."""
