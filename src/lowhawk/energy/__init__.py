"""Energy sensors, a module for each kind, and the meter that reads them."""
