# snakemake --profile slurm. The partition, account, constraint, GPUs and time go under `slurm:` in the config.
executor: slurm
jobs: 50
latency-wait: 60
# squeue also works where there is no accounting, and sacct would hang.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
