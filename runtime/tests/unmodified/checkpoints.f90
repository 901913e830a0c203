! Checkpoints as GTC does: each rank writes its own file, and then rank 0 says so in a marker.
! usage: checkpoints MODE STEPS VALUES
!
!   rewrite   the steps take turns in even/ and odd/, and the marker `latest` is rewritten
!   synced    the same, and each rank syncs its file
!   rename    the same as rewrite, but the marker is made as `latest.new` and renamed
!   numbered  new, synced files in steps/ and an empty marker `latest.STEP`; two steps are kept
program checkpoints
  use, intrinsic :: iso_c_binding, only: c_int
  use, intrinsic :: iso_fortran_env, only: output_unit, real64
  use mpi_f08
  implicit none

  interface
    integer(c_int) function fsync(descriptor) bind(c)
      import :: c_int
      integer(c_int), value :: descriptor
    end function
  end interface

  character(16) :: mode
  integer :: rank, step
  real(real64), allocatable :: particles(:)

  call mpi_init()
  call mpi_comm_rank(mpi_comm_world, rank)
  call get_command_argument(1, mode)
  allocate (particles(argument(3)))
  do step = 1, argument(2)
    particles = 100*step + rank
    call write_part()
    call mpi_barrier(mpi_comm_world)
    if (rank == 0) call write_marker()
    call mpi_barrier(mpi_comm_world)
    if (mode == 'numbered' .and. step > 2) call remove(part_name(step - 2))
  end do
  call mpi_finalize()

contains

  integer function argument(position)
    integer, intent(in) :: position
    character(16) :: word
    call get_command_argument(position, word)
    read (word, *) argument
  end function

  function text(number)
    integer, intent(in) :: number
    character(:), allocatable :: text
    character(16) :: digits
    write (digits, '(i0)') number
    text = trim(digits)
  end function

  function part_name(of_step)
    integer, intent(in) :: of_step
    character(:), allocatable :: part_name
    if (mode == 'numbered') then
      part_name = 'steps/part.'//text(of_step)//'.'//text(rank)
    else
      part_name = trim(merge('even', 'odd ', mod(of_step, 2) == 0))//'/part.'//text(rank)
    end if
  end function

  ! What it prints tells a test how far the program was ahead of its files.
  subroutine write_part()
    integer :: unit
    open (newunit=unit, file=part_name(step), status='replace', form='unformatted')
    write (unit) step, rank
    write (unit) particles
    flush (unit)
    write (output_unit, '(a, 2(1x, i0))') 'wrote', step, rank
    flush (output_unit)
    if (mode == 'synced' .or. mode == 'numbered') then
      if (fsync(fnum(unit)) /= 0) error stop 'fsync failed'
    end if
    close (unit)
  end subroutine

  subroutine write_marker()
    select case (mode)
    case ('numbered')
      call replace('latest.'//text(step), '')
      if (step > 2) call remove('latest.'//text(step - 2))
    case ('rename')
      call replace('latest.new', text(step))
      if (rename('latest.new', 'latest') /= 0) error stop 'rename failed'
    case default
      call replace('latest', text(step))
    end select
  end subroutine

  subroutine replace(name, line)
    character(*), intent(in) :: name, line
    integer :: unit
    open (newunit=unit, file=name, status='replace')
    if (line /= '') write (unit, '(a)') line
    close (unit)
  end subroutine

  subroutine remove(name)
    character(*), intent(in) :: name
    integer :: unit
    open (newunit=unit, file=name, status='old')
    close (unit, status='delete')
  end subroutine
end program
