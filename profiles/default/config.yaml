# With these two, the same command works after a kill. The lab has a lock of its own, which dies with it.
nolock: true
rerun-incomplete: true
# The lab decides from the results what is stale, so that deleting .snakemake/ changes nothing.
rerun-triggers: [mtime]
scheduler: greedy
keep-going: true
quiet: [rules, progress, host]
