"""The laptop and AWS. Only this package knows which of them the engine is on."""
