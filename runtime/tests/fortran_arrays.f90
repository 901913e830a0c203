! Typed arrays for array_cases.py: reads the step that Python wrote, and writes one for it to read.
program fortran_arrays
    use, intrinsic :: iso_fortran_env, only: int8, int16, int64, real32, real64
    use, intrinsic :: iso_c_binding, only: c_bool
    use dartio
    implicit none
    type :: particle
        real(real64) :: x
        integer(int16) :: id
    end type
    integer, parameter :: nx = 70, ny = 50, nz = 4
    real(real64) :: whole(nx, ny, nz)
    type(dart_client) :: clients(0:2)
    type(dart_stream) :: stream
    character(64) :: options
    integer :: i, stat

    whole = reshape([(i, i=0, size(whole) - 1)], shape(whole))
    do i = 0, 2 ! sections take another way past operators
        write (options, '("run=fortran,ranks=3,rank=", i0, a)') i, &
            merge(",operators=summary", repeat(" ", 18), i == 1)
        call dart_init(options, clients(i))
        call write_part(clients(i))
    end do
    call read_from_python(clients(1))
    call read_logicals(clients(1))
    call be_refused(clients(0))
    call dart_finalize(clients(0), stat)
    call expect_error(DART_EINVAL, "outside the shape")
    call dart_finalize(clients(1))
    call dart_finalize(clients(2))

contains

    subroutine expect(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what
        if (.not. condition) error stop "wrong: "//what//"; the last error is "//dart_last_error()
    end subroutine

    subroutine expect_error(error, words)
        integer, intent(in) :: error
        character(*), intent(in) :: words
        call expect(stat == error .and. index(dart_last_error(), words) > 0, words)
    end subroutine

    ! Slabs across the fastest dimension, without their ghost cells. The last is empty.
    subroutine write_part(client)
        type(dart_client), intent(in) :: client
        integer, parameter :: edges(0:3) = [0, 41, nx, nx]
        real(real64), allocatable :: slab(:, :, :)
        type(particle) :: particles(3)
        logical :: mask(10, 3)
        integer :: rank, ranks, n
        call dart_get_rank(client, rank, ranks)
        n = edges(rank + 1) - edges(rank)
        allocate (slab(0:n + 1, 0:ny + 1, nz), source=-1._real64)
        slab(1:n, 1:ny, :) = whole(edges(rank) + 1:edges(rank + 1), :, :)
        particles = [particle(0, 1), particle(0, 2), particle(0, 3)]
        call dart_open_step(client, "fortran", 7, stream)
        call dart_put(stream, "field  ", shape(whole), [edges(rank), 0, 0], slab(1:n, 1:ny, :))
        call dart_put(stream, "ids", [3_int64*ranks], [3_int64*rank], particles(3:1:-1)%id)
        call dart_put(stream, "int8", data=-8_int8)
        call dart_put(stream, "int32", data=-32)
        call dart_put(stream, "int64", data=huge(0_int64))
        call dart_put(stream, "float32", data=0.5_real32)
        call dart_put(stream, "complex64", data=(1._real32, 2._real32))
        call dart_put(stream, "complex128", data=(3._real64, 4._real64))
        mask = mod(nint(whole(:10, :3, 1)), 3) == 0
        call dart_put(stream, "logical", data=mask(::2, :))
        call dart_put(stream, "c_bool", data=logical(mask(::2, :), c_bool))
        call dart_put_attribute(stream, "", "flags", [.true., .false.])
        call dart_put_attribute(stream, "field", "units", "m/s   ")
        call dart_put_attribute(stream, "", "corners", whole(1, 1, ::3))
        call dart_close(stream)
    end subroutine

    subroutine read_from_python(client)
        type(dart_client), intent(in) :: client
        real(real64), allocatable :: copy(:, :, :)
        real(real64) :: part(0:4, 6, 2)
        complex(real32) :: z
        integer(int64) :: pair(2)
        character(6) :: text
        type(dart_info) :: info
        type(dart_summary) :: summary
        integer :: type, count
        call dart_inquire(client, "python", 1, "field", info)
        call expect(info%type == DART_FLOAT64 .and. info%ndim == 3, "the type")
        call expect(all(info%shape(:3) == shape(whole)), "the shape")
        allocate (copy(nx, ny, nz))
        call dart_get(client, "python", 1_int64, "field", data=copy)
        call expect(all(nint(copy - whole) == 0), "the whole array")
        part = -1
        call dart_get(client, "python", 1, "field", [10, 20, 1], part(1:3, :, :))
        call expect(all(nint(part(1:3, :, :) - whole(11:13, 21:26, 2:3)) == 0), "a box")
        call expect(all(nint(part(::4, :, :)) == -1), "the ghost cells")
        call dart_get(client, "python", 1, "field", [nx, 0, 0], part(1:0, :, :))
        call dart_get(client, "python", 1, "z", data=z)
        call expect(abs(z - (1, -2)) < 1e-6, "a scalar")

        call dart_inquire_attribute(client, "python", 1, "", "pair", type, count)
        call expect(type == DART_INT64 .and. count == 2, "an attribute's type")
        call dart_get_attribute(client, "python", 1, "", "pair", pair(2:1:-1))
        call expect(all(pair == [6, 5]), "an attribute")
        text = "######"
        call dart_get_attribute(client, "python", 1, "field", "units", text)
        call expect(text == "kg", "text")
        call dart_get_attribute(client, "python", 1, "field", "units", text(:1), stat)
        call expect_error(DART_ERANGE, "length 2")
        call dart_get_summary(client, "python", 1, "field", summary)
        call expect(summary%count == size(whole) .and. nint(summary%sum - sum(whole)) == 0, "sum")
        call expect(nint(summary%max) == size(whole) - 1, "the greatest")

        call dart_get(client, "python", 1, "field", data=part, stat=stat)
        call expect_error(DART_EINVAL, "give a start")
        call dart_get(client, "python", 1, "z", data=count, stat=stat)
        call expect_error(DART_EINVAL, "complex64, not int32")
        call dart_get(client, "python", -1, "z", data=z, stat=stat)
        call expect_error(DART_EINVAL, "the step is negative")
        call dart_get(client, "python", 1, "absent", data=z, stat=stat)
        call expect_error(DART_ENOENT, "absent")
    end subroutine

    subroutine read_logicals(client)
        type(dart_client), intent(in) :: client
        logical :: mask(0:3, 2), flags(2)
        logical(c_bool) :: bools(3, 2)
        type(dart_info) :: info
        call dart_inquire(client, "python", 1, "mask", info)
        call expect(info%type == DART_BOOL, "the type of a mask")
        call dart_get(client, "python", 1, "mask", data=bools)
        call expect(logical(all(bools .eqv. mod(nint(whole(:3, :2, 1)), 3) == 0)), "bools")
        mask = .true.
        call dart_get(client, "python", 1, "mask", data=mask(1:, :))
        call expect(logical(all(mask(1:, :) .eqv. bools)) .and. all(mask(0, :)), "logicals")
        call dart_get_attribute(client, "python", 1, "", "flags", flags)
        call expect(all(transfer(flags, [0]) == transfer([.false., .true.], [0])), "flags")
    end subroutine

    subroutine expect_refusal(client, words)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: words
        call expect_error(DART_EINVAL, words)
        call dart_close(stream, stat=stat)
        call expect_error(DART_EINVAL, words)
        call dart_open(client, "refused", stream)
    end subroutine

    subroutine be_refused(client)
        type(dart_client), intent(in) :: client
        call dart_put(stream, "a", data=1, stat=stat)
        call expect_error(DART_EINVAL, "not open")
        call dart_open(client, "refused", stream)
        call dart_put(stream, "a", [nx, ny], [1, 0], whole(:, :, 1), stat)
        call expect_refusal(client, "outside the shape (50, 70) (sizes are in C's order")
        call dart_put(stream, "a", [nx, ny], [0, 0], whole, stat)
        call expect_refusal(client, "a: start has 2 numbers, and needs 3")
        call dart_put(stream, "a", [2], [-1], [1], stat)
        call expect_refusal(client, "start is negative")
        call dart_put(stream, "a", [2.], [0], [1], stat)
        call expect_refusal(client, "shape must be of integer")
        call dart_put(stream, "a", data=[particle(0, 1)], stat=stat)
        call expect_refusal(client, "must be integer")
        call dart_put(stream, "a", data="text", stat=stat)
        call expect_refusal(client, "only attributes can be text")
        call dart_abort(stream)
    end subroutine
end program
