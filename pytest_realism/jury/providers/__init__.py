"""One image request for each provider's SDK. Each judge takes a client that is already made."""
