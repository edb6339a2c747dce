"""The logic behind the Snakefile: what is out of date, and what each rule does."""
