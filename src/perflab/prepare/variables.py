"""Which of the variables that a workload inherits can change its result.

Reading a variable is no system call, so it cannot be observed. A program can hardly read one without its name
being in one of the files that it loaded, and that can be looked for.
"""

import functools
import re
import zipfile
import zlib
from collections.abc import Collection, Mapping

from perflab.environment import Scrubber, secrets_in
from perflab.files import digest

# Runtimes put these names together as they run, so no file holds them whole.
_RUNTIMES = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|BLIS|NUMBA|NPY|MALLOC|TBB|UCX|UCC|MPICH|MPIR_CVAR|I_MPI|MV2|OMPI_MCA|PRTE_MCA|PMIX_MCA"
    r"|FI|PSM[23]|NCCL|RCCL|KOKKOS|XLA|JAX|CUDA|HIP|ROCR|HSA|HWLOC)_\w+|\w+_(NUM|MAXIMUM)_THREADS"
    r"|PERFLAB_(TIMERS|COUNTERS|NVTX)|LD_\w+|GLIBC_TUNABLES"
)
# These differ between shells, terminals and jobs. What PATH finds is a dependency of its own.
_SESSION = re.compile(
    r"(SSH|TMUX|XDG|DBUS|VSCODE|KITTY|ITERM|VTE|GNOME|KDE|GPG|ZSH|BASH|LMOD|MODULES|SLURM|SLURMD|SRUN|SBATCH|SALLOC|PBS"
    r"|LSB|LSF|SGE|PMI|PMIX|GITHUB|GITLAB|BUILDKITE|JENKINS|PYTEST|SNAKEMAKE|PERFLAB|SYSTEMD|WSL|SUDO)(_\w*)?"
    r"|FLUX_(URI|JOB_\w+|TASK_\w+|KVS_NAMESPACE|PMI_\w+|TERMINUS_SESSION|ENCLOSING_ID)|MODULE_VERSION(_STACK)?"
    r"|CI_(JOB|PIPELINE|COMMIT|RUNNER|PROJECT|SERVER|BUILD|MERGE_REQUEST|REGISTRY|CONCURRENT)_\w+"
    r"|RUNNER_(NAME|TEMP|TRACKING_ID|WORKSPACE)|ACTIONS_(RUNTIME|CACHE|RESULTS|ID_TOKEN)_\w+|WT_(SESSION|PROFILE_ID)"
    r"|TERM(_PROGRAM\w*|_SESSION_ID)?|HIST(FILE|SIZE|FILESIZE|CONTROL|IGNORE|TIMEFORMAT)|LESS(OPEN|CLOSE|_TERMCAP_\w+)?"
    r"|_|__\w+|_(CE|CONDA|LMFILES|ModuleTable)\w*|PS[0-4]|(?i:(https?|ftp|all|no)_proxy)|JOURNAL_STREAM"
    r"|PATH|PWD|OLDPWD|SHLVL|HOSTNAME|WAYLAND_DISPLAY|WINDOWID|STY|XAUTHORITY|BASH_FUNC_.*"
    r"|COLORTERM|LS_COLORS|PROMPT_COMMAND|MANPATH|INFOPATH|TMPDIR|TEMPDIR"
    r"|LOADEDMODULES|MODULEPATH|INVOCATION_ID|KRB5CCNAME|MAKEFLAGS|MFLAGS|MAKELEVEL|NUMBA_CACHE_DIR|MPLCONFIGDIR"
    r"|LC_TERMINAL\w*"
)
# Shells set these too and libraries name them, but a study may give them a meaning of its own.
_AMBIGUOUS = re.compile(
    r"(CONDA|MAMBA|VIRTUAL_ENV|PYENV(?!_VERSION))(_\w*)?|HOME|USER|LOGNAME|SHELL|HOST|MAIL|DISPLAY|WINDOW|COLUMNS|LINES|CI"
    r"|EDITOR|VISUAL|PAGER|TMP|TEMP|ENVIRONMENT"
)
ARCHIVES = ".jar", ".war", ".zip", ".egg", ".whl", ".pyz"
_LARGEST_MEMBER = 8 << 20  # bytes; a larger one is data


def is_ambiguous(name: str) -> bool:
    """Such a variable counts only if the study or one of the project's own files names it."""
    return bool(_AMBIGUOUS.fullmatch(name))


@functools.cache
def named_in_archive(path: str, content: str, names: tuple[str, ...]) -> set[str]:
    """Returns the names that occur in a compressed archive. Its digest, `content`, keeps the memory current."""
    wanted, found = {name.encode(errors="replace"): name for name in names}, set()
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.file_size <= _LARGEST_MEMBER:
                    found |= wanted.keys() & re.findall(rb"\w+", archive.read(member))
    except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error):  # it is gone, encrypted or damaged
        pass
    return {wanted[word] for word in found}


def is_tuning(name: str) -> bool:
    return bool(_RUNTIMES.fullmatch(name))


def lasting(variables: Mapping[str, str]) -> dict[str, str]:
    """Leaves out the variables that belong to a shell or a job."""
    return {
        name: value
        for name, value in variables.items()
        if not _SESSION.fullmatch(name) or (is_tuning(name) and name != "NUMBA_CACHE_DIR")
    }


def states(
    variables: Mapping[str, str], names: Collection[str], folders: Collection[str], scrub: Scrubber
) -> dict[str, str]:
    """Any value may be secret, so only a runtime's setting is kept as it is. The project's folder may move."""
    found = {}
    for name in sorted(names):
        value = variables[name]
        for folder in folders:
            value = value.replace(folder, "{here}")
        found[name] = (
            value
            if is_tuning(name) and not any(secrets_in(name, value)) and scrub(value) == value
            else f"#{digest(value)}"
        )
    return found
