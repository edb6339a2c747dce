"""What to measure: the study language, from a YAML file to points."""
