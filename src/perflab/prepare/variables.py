"""Which of the variables that a workload inherits can change its result.

Reading a variable is no system call, so it cannot be observed. A program can hardly read one without its name
being in one of the files that it loaded, and that can be looked for.
"""

import re
from collections.abc import Collection, Mapping

from perflab.environment import secrets_in
from perflab.files import digest

# Runtimes put these names together as they run, so no file holds them whole.
_RUNTIMES = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|BLIS|NUMBA|NPY|MALLOC|TBB|UCX|UCC|MPICH|MPIR_CVAR|I_MPI|MV2|OMPI_MCA|PRTE_MCA|PMIX_MCA"
    r"|FI|PSM[23]|NCCL|RCCL|KOKKOS|XLA|JAX|CUDA|HIP|ROCR|HSA|HWLOC)_\w+|\w+_(NUM|MAXIMUM)_THREADS"
    r"|PERFLAB_(TIMERS|COUNTERS|NVTX)|LD_\w+|GLIBC_TUNABLES"
)
# These differ between shells, terminals and jobs. What PATH finds is a dependency of its own.
_SESSION = re.compile(
    r"(SSH|TMUX|XDG|DBUS|VSCODE|KITTY|ITERM|WT|VTE|GNOME|KDE|GPG|ZSH|BASH|CONDA|_CE|MAMBA|VIRTUAL_ENV|PYENV|LMOD|MODULES?"
    r"|SLURM|SLURMD|SRUN|SBATCH|SALLOC|PBS|LSB|LSF|SGE|FLUX|PMI|PMIX|GITHUB|RUNNER|ACTIONS|CI|GITLAB|BUILDKITE|JENKINS"
    r"|PYTEST|SNAKEMAKE|PERFLAB|TERM|HIST\w*|LESS\w*|JOURNAL|SYSTEMD|WSL|SUDO)(_\w*)?|_\w*|BASH_FUNC_.*|PS[0-4]|\w+_(PROXY|proxy)"
    r"|PATH|PWD|OLDPWD|SHLVL|HOME|USER|LOGNAME|SHELL|HOST|HOSTNAME|MAIL|DISPLAY|WAYLAND_DISPLAY|WINDOWID|WINDOW|STY|XAUTHORITY"
    r"|COLUMNS|LINES|COLORTERM|LS_COLORS|PROMPT_COMMAND|EDITOR|VISUAL|PAGER|MANPATH|INFOPATH|TMPDIR|TMP|TEMP|TEMPDIR"
    r"|LOADEDMODULES|MODULEPATH|INVOCATION_ID|ENVIRONMENT|KRB5CCNAME|MAKEFLAGS|MFLAGS|MAKELEVEL|NUMBA_CACHE_DIR|MPLCONFIGDIR"
    r"|LC_TERMINAL\w*"
)


def is_tuning(name: str) -> bool:
    return bool(_RUNTIMES.fullmatch(name))


def lasting(variables: Mapping[str, str]) -> dict[str, str]:
    """Leaves out the variables that belong to a shell or a job."""
    return {
        name: value
        for name, value in variables.items()
        if not _SESSION.fullmatch(name) or (is_tuning(name) and name != "NUMBA_CACHE_DIR")
    }


def states(variables: Mapping[str, str], names: Collection[str], folders: Collection[str]) -> dict[str, str]:
    """Any value may be secret, so only a runtime's setting is kept as it is. The project's folder may move."""
    found = {}
    for name in sorted(names):
        value = variables[name]
        for folder in folders:
            value = value.replace(folder, "{here}")
        found[name] = value if is_tuning(name) and not any(secrets_in(name, value)) else f"#{digest(value)}"
    return found
