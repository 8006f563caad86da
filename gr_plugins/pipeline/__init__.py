"""From an ini file, or from Python objects, to the results of one event."""
