"""From a stream's points to its peaks."""
