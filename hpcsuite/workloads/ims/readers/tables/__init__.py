"""Tables with a row for each point."""
