"""Arrays in, arrays out: principal and fitted components, and bases in the response."""
