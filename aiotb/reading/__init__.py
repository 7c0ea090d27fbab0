"""Reading runs back: files, restarts, series and queries."""
