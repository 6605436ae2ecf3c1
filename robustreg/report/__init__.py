"""Tables, summaries, progress and the house style."""
