"""Settings: their types, how they are read, and what is chosen where the user is silent."""
