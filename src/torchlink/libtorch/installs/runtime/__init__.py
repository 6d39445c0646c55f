"""Libraries that are opened by name on first use, and so are in no import table."""
