"""The queue: what travels in it, the file that holds it, and how its ends wake each other."""
