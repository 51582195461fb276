"""Where a matrix lies, and passes over its blocks."""
