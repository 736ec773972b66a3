"""Models from other toolkits, and for other runtimes."""
