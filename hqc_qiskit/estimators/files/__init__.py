"""Model files. Their field names are literal, so no renaming in the code can touch them."""
