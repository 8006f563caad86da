"""From a real event's name or time to its analysis."""
