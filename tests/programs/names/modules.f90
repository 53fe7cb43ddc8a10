! Faults in a procedure inside a procedure of a module, by way of a submodule and an external one.
module physics
  implicit none
  integer, pointer, volatile :: nowhere => null()
  interface
    module subroutine advance(n)
      integer, intent(in) :: n
    end subroutine
  end interface
contains
  subroutine step(n)
    integer, intent(in) :: n
    call collide(n + 1)
    print *, n
  contains
    subroutine collide(m)
      integer, intent(in) :: m
      nowhere = m
    end subroutine
  end subroutine
end module

submodule (physics) motion
contains
  module subroutine advance(n)
    integer, intent(in) :: n
    call step(n)
    print *, n
  end subroutine
end submodule

subroutine drive(n)
  use physics
  integer, intent(in) :: n
  call advance(n)
  print *, n
end subroutine

program simulate
  call drive(command_argument_count())
end program
