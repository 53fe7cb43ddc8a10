! libgfortran handles SIGSEGV without SA_ONSTACK. With -fstack-arrays, this array overflows the stack.
program big_array
  call fill(20000000 + command_argument_count())
contains
  subroutine fill(count)
    integer, intent(in) :: count
    real :: cells(count)
    call random_number(cells)
    print *, maxval(cells)
  end subroutine
end program
