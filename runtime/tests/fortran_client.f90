! Drives the module for test_fortran.py. The first argument names what to do.
module checks
    use, intrinsic :: iso_fortran_env, only: int8, int16, int64, real32, real64, output_unit
    use dartio
    implicit none

    ! 40 bytes, of which neither `z` nor `tag` is a whole fraction.
    type :: record
        real(real64) :: x
        complex(real64) :: z
        character(12) :: tag
        integer :: id
    end type

    type(dart_client) :: client
    type(dart_stream) :: stream
    integer :: stat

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

    subroutine expect_refusal(words)
        character(*), intent(in) :: words
        call expect_error(DART_EINVAL, words)
        call dart_close(stream, stat=stat)
        call expect_error(DART_EINVAL, words)
        call dart_open(client, "refused", stream)
    end subroutine

    function records() result(made)
        type(record) :: made(7)
        integer :: i
        do i = 1, size(made)
            made(i) = record(i, cmplx(10*i, -i, real64), repeat(achar(96 + i), 12), i)
        end do
    end function

    ! The compiler's own stream output of the same items is the reference.
    subroutine write_everything()
        integer, allocatable :: cube(:, :, :), tall(:, :)
        integer(int16) :: deep(2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 3)
        type(record), target :: table(7)
        complex(real64), pointer :: column(:)
        character(5) :: words(3)
        integer :: i, unit
        allocate (cube(-1:38, 30, 20), tall(5000, 3))
        cube = reshape([(i, i=1, size(cube))], shape(cube))
        tall = reshape(cube, shape(tall))
        deep = reshape([(int(i, int16), i=1, size(deep))], shape(deep))
        table = records()
        column => table%z
        words = ["alpha", "beta ", "gamma"]
        open (newunit=unit, file="expected", access="stream")
        call dart_open(client, "everything      ", stream)

        write (unit) 7_int8, 2.5_real32, .true., "text", table(2), words, table, cube, 2*tall(:9, 1)
        call dart_write(stream, 7_int8)
        call dart_write(stream, 2.5_real32)
        call dart_write(stream, .true.)
        call dart_write(stream, "text")
        call dart_write(stream, table(2))
        call dart_write(stream, words)
        call dart_write(stream, table)
        call dart_write(stream, cube)
        call dart_write(stream, 2*tall(:9, 1))

        write (unit) trim(words(2)), words(1)//"!", words(3)(2:4)
        call dart_write(stream, trim(words(2)))
        call dart_write(stream, words(1)//"!")
        call dart_write(stream, words(3)(2:4))

        call dart_write(stream, cube(5:3, :, :))
        call dart_write(stream, cube(::2, :, 9:3))
        call dart_write(stream, cube(1:0, 9:3, 9:3))
        call dart_write(stream, words(1)(1:0))

        write (unit) cube(0:37, 2:29, 2:19), cube(38:-1:-3, 4, ::2), cube(:, :, 20:1:-1)
        call dart_write(stream, cube(0:37, 2:29, 2:19))
        call dart_write(stream, cube(38:-1:-3, 4, ::2))
        call dart_write(stream, cube(:, :, 20:1:-1))
        write (unit) tall(2:, :), tall([5, 1, 3], 2)
        write (unit) deep(2:, :, :, :, :, :, :, :, :, :, :, :, :, :, ::2)
        call dart_write(stream, tall(2:, :))
        call dart_write(stream, (tall([5, 1, 3], 2)))
        call dart_write(stream, deep(2:, :, :, :, :, :, :, :, :, :, :, :, :, :, ::2))
        write (unit) table(::3), table%x, table%z, table(::2)%tag, table%z, (words(i)(2:3), i=1, 3)
        call dart_write(stream, table(::3))
        call dart_write(stream, table%x)
        call dart_write(stream, table%z)
        call dart_write(stream, table(::2)%tag)
        call dart_write(stream, column)
        call dart_write(stream, words(:)(2:3))

        write (unit) cube(:, :, 3:4), cube(:, 5:5, 6:6), table, words, i
        call dart_lend(stream, cube(:, :, 3:4))
        call dart_lend(stream, cube(:, 5:5, 6:6))
        call dart_lend(stream, table)
        call dart_lend(stream, words)
        call dart_lend(stream, i)
        call dart_lend(stream, cube(::2, :, 9:3))

        write (unit, pos=2) words(3:1:-2)
        call dart_pwrite(stream, words(3:1:-2), 1)
        write (unit, pos=1001) cube(::2, :, :)
        call dart_pwrite(stream, cube(::2, :, :), 1000_int64)
        close (unit)
        call close_and_wait()
    end subroutine

    subroutine close_and_wait()
        integer(dart_ticket) :: ticket
        call dart_close(stream, ticket)
        call dart_wait(client, ticket, 0, stat)
        call expect(stat == 0 .or. stat == DART_EAGAIN, "a poll")
        call dart_wait(client, ticket, -1.0)
        call dart_wait(client, ticket, 0.0_real64)
    end subroutine

    subroutine read_into_sections()
        integer, allocatable :: numbers(:), grid(:, :)
        type(record) :: table(7), wanted(7)
        character(4) :: word
        integer(int64) :: size_bytes
        integer :: i
        allocate (numbers(4500000), grid(0:4, 1500000)) ! more than one piece of a read
        do i = 1, size(numbers)
            numbers(i) = i
        end do
        wanted = records()
        call dart_open(client, "numbers", stream)
        call dart_write(stream, "head")
        call dart_write(stream, wanted%z)
        call dart_write(stream, numbers)
        call dart_write(stream, "dropped")
        call dart_truncate(stream, 116 + 4*size(numbers))
        call dart_close(stream)

        call dart_size(client, "numbers  ", size_bytes)
        call expect(size_bytes == 116 + 4*size(numbers), "the size")
        call dart_read(client, "numbers  ", word, 0)
        call expect(word == "head", "a string")
        call dart_read(client, "numbers", word(2:3), 0)
        call expect(word == "hhed", "a substring")
        table = wanted
        table%z = 0
        call dart_read(client, "numbers", table%z, 4)
        call expect(all(transfer(table, [0]) == transfer(wanted, [0])), "a component")
        grid = -1
        call dart_read(client, "numbers", grid(1:3, :), 116_int64)
        call expect(all(grid(1:3, :) == reshape(numbers, [3, size(grid, 2)])), "a section")
        call expect(all(grid(::4, :) == -1), "what lies between a section's elements")
        call dart_read(client, "numbers", grid(:, 5:4), 0)
        call dart_read(client, "numbers", grid(:, 1), size_bytes - 19, stat)
        call expect_error(DART_ERANGE, "numbers")
        call dart_read(client, "numbers", word, -1, stat)
        call expect_error(DART_EINVAL, "negative")
        call dart_size(client, "absent", size_bytes, stat)
        call expect_error(DART_ENOENT, "absent")
    end subroutine

    subroutine find_steps()
        integer(int64), parameter :: late = 2_int64**40
        integer(int64) :: long_step
        integer :: step, writers
        call dart_latest_step(client, "series", huge(step), step, writers, stat)
        call expect(stat == DART_ENOENT .and. step == -1 .and. writers == 0, "no step yet")
        call dart_open_step(client, "series  ", 0, stream)
        call close_and_wait()
        call dart_open_step(client, "series", late, stream)
        call close_and_wait()
        call dart_latest_step(client, "series  ", huge(late), long_step, writers)
        call expect(long_step == late .and. writers == 1, "the newest step")
        call dart_latest_step(client, "series", huge(late), step)
        call expect(step == 0, "the newest step that a default integer holds")
        call dart_latest_step(client, "series", 5, long_step)
        call expect(long_step == 0, "an older step")
        call dart_latest_step(client, "series", -1, step, stat=stat)
        call expect_error(DART_ENOENT, "up to -1")
        call dart_open_step(client, "series", -1, stream, stat)
        call expect_error(DART_EINVAL, "negative")
    end subroutine

    ! The writer is a run of its own, so that it can end.
    subroutine follow(series, fails)
        character(*), intent(in) :: series
        logical, intent(in) :: fails
        integer(int64), parameter :: late = 2_int64**40
        type(dart_client) :: writer
        integer(int64) :: long_step
        integer :: step, writers
        step = DART_BEFORE_FIRST
        call dart_next_step(client, series, step, 0.01, step, writers, stat)
        call expect(stat == DART_EAGAIN .and. step == DART_BEFORE_FIRST, "no series yet")
        call dart_next_step(client, series, step, "soon", step, stat=stat)
        call expect_error(DART_EINVAL, "not a number")
        call dart_init("rank=0,ranks=1,run="//series, writer)
        call dart_open_step(writer, series, 3, stream)
        call dart_close(stream)
        call dart_open_step(writer, series, late, stream)
        call dart_close(stream)
        if (fails) call dart_mark_failed(writer)
        call dart_finalize(writer)

        call dart_next_step(client, series//"  ", step, -1, step, writers)
        call expect(step == 3 .and. writers == 1, "the first step")
        call dart_next_step(client, series, 3_int64, -1._real64, step, stat=stat)
        call expect(stat == DART_ERANGE .and. step == 3, "a step that is too large")
        call dart_next_step(client, series, step, -1_int64, long_step)
        call expect(long_step == late, "the second step")
        call dart_next_step(client, series, long_step, -1, long_step, writers, stat)
        call expect(stat == merge(DART_EOWNERDEAD, DART_ENOENT, fails), "the end")
        call expect(long_step == late .and. writers == 0, "no step at the end")
    end subroutine

    subroutine ask_about_the_client()
        type(dart_stats) :: stats
        logical :: small_blocks, large_blocks
        call dart_phase(client, DART_COMMUNICATE)
        call dart_phase(client, DART_COMPUTE)
        call dart_would_block(client, 1, small_blocks)
        call dart_would_block(client, 2_int64**32 + 1, large_blocks)
        call expect(large_blocks .and. .not. small_blocks, "what would block")
        call dart_get_stats(client, stats)
        call expect(stats%streams_committed == 4 .and. stats%commit_lag_max_s > 0, "the figures")
    end subroutine

    subroutine be_refused(assumed)
        integer, intent(inout) :: assumed(2, *)
        type(record), target :: table(7)
        real(real64), pointer :: column(:)
        table = records()
        column => table%x
        call dart_open(client, "   ", stream, stat)
        call expect_error(DART_EINVAL, "''")
        call dart_write(stream, 1, stat)
        call expect_error(DART_EINVAL, "not open")
        call dart_open(client, "refused", stream)
        call dart_lend(stream, assumed(1, :3), stat)
        call expect_refusal("contiguous")
        call dart_lend(stream, assumed(2:1:-1, 1), stat)
        call expect_refusal("contiguous")
        call dart_lend(stream, table%x, stat)
        call expect_refusal("contiguous")
        call dart_lend(stream, table%z, stat)
        call expect_refusal("contiguous")
        call dart_lend(stream, table%tag, stat)
        call expect_refusal("contiguous")
        call dart_lend(stream, table(:)%tag(2:9), stat)
        call expect_refusal("contiguous")
        call dart_lend(stream, column, stat)
        call expect_refusal("contiguous")
        call dart_write(stream, assumed, stat)
        call expect_refusal("assumed-size")
        call dart_lend(stream, assumed, stat)
        call expect_refusal("assumed-size")
        call dart_pwrite(stream, 1, -1, stat)
        call expect_refusal("negative")
        call dart_abort(stream)
        call dart_close(stream, stat=stat)
        call expect(stat == DART_EINVAL, "a stream that has ended")
        call dart_finalize(client, stat)
        call expect_error(DART_EINVAL, "refused")
        call dart_phase(client, DART_COMPUTE, stat)
        call expect(stat == DART_EINVAL, "a client that has ended")
    end subroutine

    ! Pages that are only read take no memory, so a copy of the array would show.
    subroutine write_over_2_gib()
        integer(int8), allocatable, target :: bytes(:)
        integer(int8), pointer :: rows(:, :)
        type(dart_stats) :: stats
        allocate (bytes(2_int64**31 + 2**20))
        rows(1:2**10, 1:size(bytes, kind=int64)/2**10) => bytes
        call dart_open(client, "large", stream)
        call dart_write(stream, bytes)
        call dart_write(stream, rows(:2**7, :))
        call close_and_wait()
        call dart_get_stats(client, stats)
        print '(i0)', stats%bytes_written
        flush (output_unit)
        read (*, *) ! the test looks at this process's memory meanwhile
        call dart_finalize(client)
    end subroutine
end module

program fortran_client
    use checks
    implicit none
    character(64) :: task, options
    integer :: numbers(2, 3) = 0

    call get_command_argument(1, task)
    call get_command_argument(2, options)
    call dart_init(options, client)
    if (task == "large") then
        call write_over_2_gib()
    else if (task == "follow") then
        call follow("finished", .false.)
        call follow("died", .true.)
        call dart_finalize(client)
    else if (task == "careless") then
        call dart_open(client, "careless", stream)
        call dart_lend(stream, numbers(1, :))
    else
        call write_everything()
        call read_into_sections()
        call find_steps()
        call ask_about_the_client()
        call be_refused(numbers)
    end if
end program
