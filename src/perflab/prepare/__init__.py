"""What a point needs before it is launched: its build, and the key that its launches are stored under."""
