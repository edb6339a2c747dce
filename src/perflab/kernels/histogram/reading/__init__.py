"""Users' data: files of numbers, and how they become bins."""
