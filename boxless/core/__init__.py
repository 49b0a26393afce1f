"""Parameters, records and errors."""
