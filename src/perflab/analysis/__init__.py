"""From the store to tables, comparisons, figures and the report."""
