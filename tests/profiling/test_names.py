import pytest

from perflab.profiling.names import Role, function_name, role_of


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("solve._omp_fn.3", "solve"),
        ("solve.omp_outlined.1", "solve"),
        ("solve.constprop.0.isra.0", "solve"),
        ("_ZL14CalcForceElemsR6DomainPd._omp_fn.0", "CalcForceElems"),
        ("_ZN12_GLOBAL__N_14stepEi", "step"),
        ("_ZNK4Grid2atEi", "Grid::at"),
        ("_Z3sumIdLi3EET_PS0_", "sum<double, 3>"),
        ("_ZN4GridlsEi", "Grid::operator<<"),
        ("_ZN4Grid4nameB5cxx11Ev", "Grid::name"),
        ("_Znwm", "operator new"),
        ("_ZZ8assembleiENKUliE_clEi", "assemble"),
        ("_ZNSt6thread11_State_implINS_8_InvokerISt5tupleIJZ8assembleiEUliE_iEEEEE6_M_runEv", "assemble"),
        ("_ZN3tbb6detail2d19start_forIiZ4mainE3$_0iE7executeEv", "main"),
        ("__pdv_module_MOD_pdv._omp_fn.0", "pdv_module::pdv"),
        ("_QMsolverPrelax", "solver::relax"),
        ("_Znonsense", "_Znonsense"),
        ("read_", "read_"),
    ],
)
def test_a_function_is_named_as_in_its_source(symbol, name):
    assert function_name(symbol) == name


@pytest.mark.parametrize(
    ("path", "symbol", "role"),
    [
        ("/usr/lib/libgomp.so.1.0.0", "", Role.RUNTIME),
        ("/site-packages/xgboost.libs/libgomp-a34b3233.so.1", "", Role.RUNTIME),
        ("/lib/libc.so.6", "pthread_mutex_lock", Role.RUNTIME),
        ("/lib/libc.so.6", "malloc", Role.HELPER),
        ("/lib/libmpi.so.40", "", Role.MPI),
        ("/lib/libucp.so.0", "", Role.MPI),
        ("/lib/libmpi.so.12", "PMPI_Wtime", Role.CLOCK),
        ("/static", "gomp_barrier_wait_end", Role.RUNTIME),
        ("/static", "PMPI_Allreduce", Role.MPI),
        *(
            ("/program", symbol, Role.WORK)
            for symbol in ("wait", "mpi_exchange", "MPI_exchange_halo", "mca_fit")
        ),
        *(
            (path, "f", Role.WORK)
            for path in ("/libcurl.so.4", "/libmpi_solver.so", "/mca_model", "/ld-solver")
        ),
    ],
)
def test_only_runtimes_count_as_waiting(path, symbol, role):
    assert role_of(path, symbol) == role
