"""Pictures of graphs and of attention, and the report on runs."""
