"""Each method says how to fit some training rows."""
