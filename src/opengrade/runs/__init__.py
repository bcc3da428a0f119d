"""A run starts, and is planned, scored and finalized. Each step may happen twice."""
