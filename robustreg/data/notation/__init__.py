"""R's formula notation: its signs, its algebra of terms, and its bases."""
