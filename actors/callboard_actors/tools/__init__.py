"""Tools: their declaration, the approval of calls, and the actors that run them."""
