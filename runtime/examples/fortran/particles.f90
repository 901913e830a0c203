! The two-stream instability, by a 1-D electrostatic particle-in-cell method on MPI. Two beams of
! electrons cross a periodic box of fixed ions. Each rank owns a slab of cells and the particles
! in it. Times are in inverse plasma frequencies, and lengths in cells.
!
! Usage: mpirun -n RANKS particles LAST_STEP [BEAM_SPEED]
! Run again after a crash, it carries on from the newest step that every rank saved.
module plasma
    use, intrinsic :: iso_fortran_env, only: real64
    use mpi_f08
    implicit none

    integer, parameter :: cells = 64, particles_per_cell = 128
    real(real64), parameter :: dt = 0.1_real64, pi = acos(-1.0_real64)

    type :: particle
        real(real64) :: x, v
    end type

    integer :: rank, ranks, left, right, first_cell, last_cell
    type(particle), allocatable :: electrons(:) ! all the state there is: the field follows from it
    real(real64), allocatable :: charge(:), field(:) ! at the left edge of each cell, and one more

contains

    subroutine decompose()
        call MPI_Comm_rank(MPI_COMM_WORLD, rank)
        call MPI_Comm_size(MPI_COMM_WORLD, ranks)
        if (ranks > cells) error stop "there are more ranks than cells"
        left = modulo(rank - 1, ranks)
        right = modulo(rank + 1, ranks)
        first_cell = rank*cells/ranks
        last_cell = (rank + 1)*cells/ranks - 1
        allocate (charge(first_cell:last_cell + 1), field(first_cell:last_cell + 1))
    end subroutine

    ! Evenly spaced, with a ripple in velocity for the instability to grow from.
    subroutine load_beams(speed)
        real(real64), intent(in) :: speed
        integer :: i
        allocate (electrons((last_cell - first_cell + 1)*particles_per_cell))
        do i = 1, size(electrons)
            electrons(i)%x = first_cell + (i - 0.5_real64)/particles_per_cell
            electrons(i)%v = speed*((-1)**i + 0.001_real64*sin(2*pi*electrons(i)%x/cells))
        end do
    end subroutine

    subroutine deposit_charge()
        real(real64) :: share
        integer :: i, cell
        charge = 0
        do i = 1, size(electrons)
            cell = floor(electrons(i)%x)
            share = electrons(i)%x - cell
            charge(cell:cell + 1) = charge(cell:cell + 1) - [1 - share, share]/particles_per_cell
        end do
    end subroutine

    ! Gauss's law is a running sum in one dimension. Every sum is taken in the order of the ranks,
    ! which MPI's own reductions do not promise, so that a run can be repeated to the last bit.
    subroutine solve_field()
        real(real64) :: spilled(1), enclosed
        integer :: cell
        spilled = shifted(charge(last_cell + 1:), right, left)
        charge(first_cell) = charge(first_cell) + spilled(1)
        charge = charge + 1 ! the ions
        enclosed = sum_of_ranks_below(rank, sum(charge(:last_cell)))
        do cell = first_cell, last_cell
            field(cell) = enclosed + charge(cell)/2
            enclosed = enclosed + charge(cell)
        end do
        field(:last_cell) = field(:last_cell) - total(sum(field(:last_cell)))/cells
        field(last_cell + 1:) = shifted(field(:first_cell), left, right)
    end subroutine

    subroutine push_particles()
        real(real64) :: share
        integer :: i, cell
        do i = 1, size(electrons)
            associate (x => electrons(i)%x, v => electrons(i)%v)
                cell = floor(x)
                share = x - cell
                v = v - dt*((1 - share)*field(cell) + share*field(cell + 1))
                x = x + dt*v
            end associate
        end do
    end subroutine

    subroutine migrate_particles()
        type(particle), allocatable :: leftward(:), rightward(:)
        leftward = pack(electrons, electrons%x < first_cell)
        rightward = pack(electrons, electrons%x >= last_cell + 1)
        electrons = pack(electrons, is_here(electrons%x))
        ! Rounding must not put a particle on the far edge, which belongs to no cell.
        if (rank == 0) leftward%x = min(leftward%x + cells, nearest(real(cells, real64), -1.0))
        if (rank == ranks - 1) rightward%x = rightward%x - cells
        call trade(leftward, left, right)
        call trade(rightward, right, left)
        if (.not. all(is_here(electrons%x))) error stop "a particle crossed a whole slab in a step"
    end subroutine

    elemental logical function is_here(x)
        real(real64), intent(in) :: x
        is_here = x >= first_cell .and. x < last_cell + 1
    end function

    subroutine trade(leaving, destination, source)
        type(particle), intent(in) :: leaving(:)
        integer, intent(in) :: destination, source
        real(real64), allocatable :: words(:)
        allocate (words, source=shifted(transfer(leaving, [0.0_real64]), destination, source))
        electrons = [electrons, transfer(words, electrons)]
    end subroutine

    ! Sends `values` one way round the ring, and returns what arrives from the other side.
    function shifted(values, destination, source) result(arrived)
        real(real64), intent(in), contiguous :: values(:)
        integer, intent(in) :: destination, source
        real(real64), allocatable :: arrived(:)
        integer :: arriving
        call MPI_Sendrecv(size(values), 1, MPI_INTEGER, destination, 0, &
                          arriving, 1, MPI_INTEGER, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        allocate (arrived(arriving))
        call MPI_Sendrecv(values, size(values), MPI_REAL8, destination, 0, arrived, &
                          arriving, MPI_REAL8, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    end function

    real(real64) function sum_of_ranks_below(limit, mine)
        integer, intent(in) :: limit
        real(real64), intent(in) :: mine
        real(real64) :: parts(ranks)
        call MPI_Allgather(mine, 1, MPI_REAL8, parts, 1, MPI_REAL8, MPI_COMM_WORLD)
        sum_of_ranks_below = sum(parts(:limit))
    end function

    real(real64) function total(mine)
        real(real64), intent(in) :: mine
        total = sum_of_ranks_below(ranks, mine)
    end function
end module

program particles
    use, intrinsic :: iso_fortran_env, only: int64, output_unit
    use dartio
    use plasma
    implicit none

    character(*), parameter :: series = "particles"
    integer, parameter :: steps_per_checkpoint = 20
    type(dart_client) :: client
    character(96) :: options
    real(real64) :: beam_speed
    integer :: last_step, saved_step, step
    integer(int64) :: run

    call MPI_Init()
    call read_arguments()
    call decompose()
    run = new_run()
    write (options, '("buffer=4MiB,rank=", i0, ",ranks=", i0, ",run=", i0)') rank, ranks, run
    call dart_init(options, client)

    saved_step = newest_step()
    if (saved_step >= 0) then
        call restore()
    else
        call load_beams(beam_speed)
    end if

    do step = max(saved_step, 0) + 1, last_step
        call deposit_charge()
        call dart_phase(client, DART_COMMUNICATE) ! a phase-aware server leaves the network to MPI
        call solve_field()
        call dart_phase(client, DART_COMPUTE)
        call push_particles()
        call dart_phase(client, DART_COMMUNICATE)
        call migrate_particles()
        if (mod(step, steps_per_checkpoint) == 0) call print_energies()
        call dart_phase(client, DART_COMPUTE)
        if (mod(step, steps_per_checkpoint) == 0 .or. step == last_step) call checkpoint()
    end do

    call dart_finalize(client)
    call MPI_Finalize()

contains

    subroutine read_arguments()
        character(64) :: argument
        integer :: stat
        call get_command_argument(1, argument)
        read (argument, *, iostat=stat) last_step
        beam_speed = 6 ! the longest wave that fits the box then grows the fastest
        call get_command_argument(2, argument)
        if (stat == 0 .and. argument /= "") read (argument, *, iostat=stat) beam_speed
        if (stat /= 0) error stop "usage: particles LAST_STEP [BEAM_SPEED]"
    end subroutine

    ! Not every mpiexec names its launch, so the ranks agree on a name themselves.
    integer(int64) function new_run() result(name)
        call system_clock(name)
        call MPI_Bcast(name, 1, MPI_INTEGER8, 0, MPI_COMM_WORLD)
    end function

    ! Or -1. One rank asks for all, so that they agree even if a step is being completed just now.
    integer function newest_step() result(newest)
        integer :: writers, stat
        if (rank == 0) then
            call dart_latest_step(client, series, last_step, newest, writers, stat)
            if (stat /= 0 .and. stat /= DART_ENOENT) error stop dart_last_error()
            if (stat == 0 .and. writers /= ranks) error stop "restart with as many ranks as before"
        end if
        call MPI_Bcast(newest, 1, MPI_INTEGER, 0, MPI_COMM_WORLD)
    end function

    subroutine restore()
        character(64) :: name
        integer(int64) :: size_bytes
        write (name, '(a, "/", i0, "/", i0)') series, saved_step, rank
        call dart_size(client, name, size_bytes)
        allocate (electrons(size_bytes/(storage_size(electrons)/8)))
        call dart_read(client, name, electrons, 0)
        if (rank == 0) print '("resumed from step ", i0)', saved_step
    end subroutine

    subroutine checkpoint()
        type(dart_stream) :: stream
        call dart_open_step(client, series, step, stream)
        call dart_write(stream, electrons)
        call dart_close(stream)
    end subroutine

    subroutine print_energies()
        real(real64) :: kinetic, electric
        kinetic = total(sum(electrons%v**2))/(2*particles_per_cell)
        electric = total(sum(field(:last_cell)**2))/2
        if (rank /= 0) return
        print '("step ", i0, " kinetic ", es12.6, " electric ", es12.6)', step, kinetic, electric
        flush (output_unit)
    end subroutine
end program
