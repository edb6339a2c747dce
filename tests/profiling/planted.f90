! On two threads, half of the time is serial, and in the other half one thread has all the work of a parallel region.
module solver
contains
  subroutine relax()
    use omp_lib
    real(8), volatile :: x
    real(8) :: finish
    !$omp parallel private(x, i, finish)
    x = 1
    finish = omp_get_wtime() + 0.1 * omp_get_thread_num() + 0.002
    do while (omp_get_wtime() < finish)
      do i = 1, 2000
        x = x * 1.0000002d0
      end do
    end do
    !$omp end parallel
  end subroutine
end module

subroutine read_deck()
  use omp_lib
  real(8) :: finish
  finish = omp_get_wtime() + 0.1
  do while (omp_get_wtime() < finish)
  end do
end subroutine

program planted
  use solver
  call read_deck()
  call relax()
end program
