"""All that can change a point's result, found without the user listing it."""
