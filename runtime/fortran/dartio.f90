! dartio for Fortran 2018: the calls of dartio.h, as subroutines. See docs/reference/fortran.md.
!
! `stat` gets 0 or a negative errno. Without it, an error stops the program with its message.
! Any compiler's users can build this one file, and link it with -ldartio.
module dartio
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: int32, int64, real32, real64
    implicit none
    private

    public :: dart_init, dart_phase, dart_wait, dart_would_block, dart_get_stats, dart_finalize
    public :: dart_open, dart_write, dart_pwrite, dart_lend, dart_truncate, dart_close, dart_abort
    public :: dart_open_step, dart_latest_step, dart_size, dart_read, dart_last_error
    public :: dart_next_step, dart_mark_failed
    public :: dart_get_rank, dart_put, dart_get, dart_inquire, dart_get_summary
    public :: dart_put_attribute, dart_get_attribute, dart_inquire_attribute

    integer, parameter, public :: dart_ticket = int64 ! a kind: integer(dart_ticket) :: ticket
    integer, parameter, public :: DART_COMPUTE = 0, DART_COMMUNICATE = 1
    integer, parameter, public :: DART_INT8 = 1, DART_INT16 = 2, DART_INT32 = 3, DART_INT64 = 4, &
        DART_UINT8 = 5, DART_UINT16 = 6, DART_UINT32 = 7, DART_UINT64 = 8, DART_FLOAT32 = 9, &
        DART_FLOAT64 = 10, DART_COMPLEX64 = 11, DART_COMPLEX128 = 12, DART_TEXT = 13, &
        DART_BOOL = 14, DART_FLOAT16 = 15, DART_BFLOAT16 = 16
    integer, parameter, public :: DART_MAX_DIMS = 16
    integer, parameter, public :: DART_BEFORE_FIRST = -1

    ! The values of `stat` that a program is likely to act on, as Linux numbers them.
    integer, parameter, public :: DART_ENOENT = -2, DART_EAGAIN = -11, DART_EEXIST = -17, &
        DART_EINVAL = -22, DART_ERANGE = -34, DART_ENODATA = -61, DART_EBADMSG = -74, &
        DART_EOVERFLOW = -75, DART_ENOTSUP = -95, DART_ETIMEDOUT = -110, DART_EOWNERDEAD = -130

    ! The kind of a default integer, under -fdefault-integer-8 too.
    integer, parameter :: stat_kind = merge(c_int, c_int64_t, kind(0) == c_int)

    ! The kinds of the two reals of 16 bits, or of a wider real if the compiler has none.
    integer, parameter :: half = selected_real_kind(3, 4), bfloat = selected_real_kind(2, 37)

    ! What the library must know of this compiler: see runtime/client/fortran_handles.h.
    type, bind(C) :: dialect
        type(c_funptr) :: halt = c_null_funptr
        integer(c_size_t) :: stat_bytes = storage_size(0)/8, layout(7) = 0
    end type

    type, bind(C), public :: dart_client
        private
        type(c_ptr) :: handle = c_null_ptr
        type(dialect) :: compiler = dialect()
    end type

    type, bind(C), public :: dart_stream
        private
        type(c_ptr) :: handle = c_null_ptr
        type(dialect) :: compiler = dialect()
    end type

    type, bind(C), public :: dart_stats
        integer(c_int64_t) :: bytes_written = 0, streams_committed = 0, streams_failed = 0
        real(c_double) :: wait_s = 0, commit_lag_max_s = 0
    end type

    type, bind(C), public :: dart_info
        integer(c_int) :: type = 0, ndim = 0
        integer(c_int64_t) :: shape(DART_MAX_DIMS) = 0
    end type

    type, bind(C), public :: dart_summary
        integer(c_int) :: type = 0
        integer(c_int64_t) :: count = 0, nans = 0
        real(c_double) :: min = 0, max = 0, sum = 0, sum_imaginary = 0
        integer(c_int64_t) :: exact_min = 0, exact_max = 0, exact_sum_low = 0, exact_sum_high = 0
    end type

    ! Data goes straight to C. Fortran cannot ask for the strides of an array of any type, and on
    ! the way through a Fortran procedure gfortran 12 loses those of `a%x`, or a string's length.
    interface
        subroutine dart_write(stream, data, stat) bind(C, name="dart_fortran_write")
            import
            type(dart_stream), intent(in) :: stream
            type(*), intent(in) :: data(..)
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
        ! With intent(inout), what would need a temporary does not compile.
        subroutine dart_lend(stream, data, stat) bind(C, name="dart_fortran_lend")
            import
            type(dart_stream), intent(in) :: stream
            type(*), intent(inout), target, asynchronous :: data(..)
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
    end interface

    interface dart_pwrite
        subroutine pwrite_64(stream, data, offset, stat) bind(C, name="dart_fortran_pwrite_64")
            import
            type(dart_stream), intent(in) :: stream
            type(*), intent(in) :: data(..)
            integer(c_int64_t), value :: offset
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
        subroutine pwrite_32(stream, data, offset, stat) bind(C, name="dart_fortran_pwrite_32")
            import
            type(dart_stream), intent(in) :: stream
            type(*), intent(in) :: data(..)
            integer(c_int32_t), value :: offset
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
    end interface

    interface dart_read
        subroutine read_64(client, name, data, offset, stat) bind(C, name="dart_fortran_read_64")
            import
            type(dart_client), intent(in) :: client
            character(*, c_char), intent(in) :: name
            type(*), intent(inout) :: data(..)
            integer(c_int64_t), value :: offset
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
        subroutine read_32(client, name, data, offset, stat) bind(C, name="dart_fortran_read_32")
            import
            type(dart_client), intent(in) :: client
            character(*, c_char), intent(in) :: name
            type(*), intent(inout) :: data(..)
            integer(c_int32_t), value :: offset
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
    end interface

    ! Typed arrays. A step, a shape and a start may be of int32 or int64, which C finds out.
    interface
        subroutine dart_put(stream, variable, shape, start, data, stat) &
                bind(C, name="dart_fortran_put")
            import
            type(dart_stream), intent(in) :: stream
            character(*, c_char), intent(in) :: variable
            type(*), intent(in), optional :: shape(:), start(:)
            type(*), intent(in) :: data(..)
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
        subroutine dart_get(client, series, step, variable, start, data, stat) &
                bind(C, name="dart_fortran_get")
            import
            type(dart_client), intent(in) :: client
            character(*, c_char), intent(in) :: series, variable
            type(*), intent(in) :: step(..)
            type(*), intent(in), optional :: start(:)
            type(*), intent(inout) :: data(..)
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
        subroutine dart_inquire(client, series, step, variable, info, stat) &
                bind(C, name="dart_fortran_inquire")
            import
            type(dart_client), intent(in) :: client
            character(*, c_char), intent(in) :: series, variable
            type(*), intent(in) :: step(..)
            type(dart_info), intent(out) :: info
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
        subroutine dart_get_summary(client, series, step, variable, summary, stat) &
                bind(C, name="dart_fortran_get_summary")
            import
            type(dart_client), intent(in) :: client
            character(*, c_char), intent(in) :: series, variable
            type(*), intent(in) :: step(..)
            type(dart_summary), intent(out) :: summary
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
        subroutine dart_put_attribute(stream, variable, attribute, values, stat) &
                bind(C, name="dart_fortran_put_attribute")
            import
            type(dart_stream), intent(in) :: stream
            character(*, c_char), intent(in) :: variable, attribute
            type(*), intent(in) :: values(..)
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
        subroutine dart_get_attribute(client, series, step, variable, attribute, values, stat) &
                bind(C, name="dart_fortran_get_attribute")
            import
            type(dart_client), intent(in) :: client
            character(*, c_char), intent(in) :: series, variable, attribute
            type(*), intent(in) :: step(..)
            type(*), intent(inout) :: values(..)
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
        subroutine dart_inquire_attribute(client, series, step, variable, attribute, type, count, stat) &
                bind(C, name="dart_fortran_inquire_attribute")
            import
            type(dart_client), intent(in) :: client
            character(*, c_char), intent(in) :: series, variable, attribute
            type(*), intent(in) :: step(..)
            integer(stat_kind), intent(out) :: type, count
            integer(stat_kind), intent(out), optional :: stat
        end subroutine
    end interface

    interface dart_wait
        module procedure wait_real64, wait_real32, wait_int32
    end interface
    interface dart_would_block
        module procedure would_block_64, would_block_32
    end interface
    interface dart_truncate
        module procedure truncate_64, truncate_32
    end interface
    interface dart_open_step
        module procedure open_step_64, open_step_32
    end interface
    interface dart_latest_step
        module procedure latest_step_64_64, latest_step_32_64, latest_step_64_32, latest_step_32_32
    end interface
    ! One variable may be both `after` and `step`: the first is by value, the second intent(inout).
    interface dart_next_step
        module procedure next_step_64_64, next_step_32_64, next_step_64_32, next_step_32_32
    end interface

    interface
        integer(c_int) function c_init(options, client) bind(C, name="dart_init")
            import
            character(kind=c_char), intent(in) :: options(*)
            type(c_ptr), intent(out) :: client
        end function
        integer(c_int) function c_phase(client, phase) bind(C, name="dart_phase")
            import
            type(c_ptr), value :: client
            integer(c_int), value :: phase
        end function
        integer(c_int) function c_wait(client, ticket, seconds) bind(C, name="dart_wait")
            import
            type(c_ptr), value :: client
            integer(c_int64_t), value :: ticket
            real(c_double), value :: seconds
        end function
        integer(c_int) function c_would_block(client, size) bind(C, name="dart_would_block")
            import
            type(c_ptr), value :: client
            integer(c_size_t), value :: size
        end function
        integer(c_int) function c_get_stats(client, stats, size) bind(C, name="dart_get_stats")
            import
            type(c_ptr), value :: client
            type(dart_stats), intent(inout) :: stats
            integer(c_size_t), value :: size
        end function
        integer(c_int) function c_get_rank(client, rank, ranks) bind(C, name="dart_get_rank")
            import
            type(c_ptr), value :: client
            integer(c_int32_t), intent(inout) :: rank, ranks
        end function
        integer(c_int) function c_finalize(client) bind(C, name="dart_finalize")
            import
            type(c_ptr), value :: client
        end function
        integer(c_int) function c_open(client, name, stream) bind(C, name="dart_open")
            import
            type(c_ptr), value :: client
            character(kind=c_char), intent(in) :: name(*)
            type(c_ptr), intent(inout) :: stream
        end function
        integer(c_int) function c_truncate(stream, size) bind(C, name="dart_truncate")
            import
            type(c_ptr), value :: stream
            integer(c_int64_t), value :: size
        end function
        integer(c_int) function c_close(stream, ticket) bind(C, name="dart_close")
            import
            type(c_ptr), value :: stream
            integer(c_int64_t), intent(inout) :: ticket
        end function
        integer(c_int) function c_abort(stream) bind(C, name="dart_abort")
            import
            type(c_ptr), value :: stream
        end function
        integer(c_int) function c_open_step(client, series, step, stream) &
                bind(C, name="dart_fortran_open_step")
            import
            type(c_ptr), value :: client
            character(kind=c_char), intent(in) :: series(*)
            integer(c_int64_t), value :: step
            type(c_ptr), intent(inout) :: stream
        end function
        integer(c_int) function c_latest_step(client, series, at_most, step, writers) &
                bind(C, name="dart_fortran_latest_step")
            import
            type(c_ptr), value :: client
            character(kind=c_char), intent(in) :: series(*)
            integer(c_int64_t), value :: at_most
            integer(c_int64_t), intent(inout) :: step
            integer(c_int32_t), intent(inout) :: writers
        end function
        integer(c_int) function c_next_step(client, series, after, seconds, most, step, writers) &
                bind(C, name="dart_fortran_next_step")
            import
            type(c_ptr), value :: client
            character(kind=c_char), intent(in) :: series(*)
            integer(c_int64_t), value :: after, most
            real(c_double), value :: seconds
            integer(c_int64_t), intent(inout) :: step
            integer(c_int32_t), intent(inout) :: writers
        end function
        integer(c_int) function c_mark_failed(client) bind(C, name="dart_mark_failed")
            import
            type(c_ptr), value :: client
        end function
        integer(c_int) function c_size(client, name, size) bind(C, name="dart_size")
            import
            type(c_ptr), value :: client
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int64_t), intent(inout) :: size
        end function
        pure type(c_ptr) function c_last_error() bind(C, name="dart_last_error")
            import
        end function
        pure integer(c_size_t) function c_strlen(text) bind(C, name="strlen")
            import
            type(c_ptr), value :: text
        end function
        pure subroutine c_bcopy(text, copy, length) bind(C, name="bcopy")
            import
            type(c_ptr), value :: text
            character(kind=c_char), intent(out) :: copy(*)
            integer(c_size_t), value :: length
        end subroutine
        subroutine c_survey(plane, cube, layout) bind(C, name="dart_fortran_survey")
            import
            type(*), intent(in) :: plane(..), cube(..)
            integer(c_size_t), intent(inout) :: layout(*)
        end subroutine
        subroutine c_survey_types(i1, i2, i4, i8, r4, r8, z4, z8, text, layout) &
                bind(C, name="dart_fortran_survey_types")
            import
            type(*), dimension(..), intent(in) :: i1, i2, i4, i8, r4, r8, z4, z8, text
            integer(c_size_t), intent(inout) :: layout(*)
        end subroutine
        subroutine c_survey_small_types(r2, b2, bool, truth, layout) &
                bind(C, name="dart_fortran_survey_small_types")
            import
            type(*), dimension(..), intent(in) :: r2, b2, bool, truth
            integer(c_size_t), intent(inout) :: layout(*)
        end subroutine
    end interface

contains

    subroutine dart_init(options, client, stat)
        character(*), intent(in) :: options
        type(dart_client), intent(out) :: client
        integer, intent(out), optional :: stat
        integer(c_int8_t), save :: plane(211*307, 2), cube(1, 1, 1) ! never touched
        call c_survey(plane(::211, :), cube, client%compiler%layout)
        call c_survey_types(0_c_int8_t, 0_c_int16_t, 0_int32, 0_int64, 0._real32, 0._real64, &
                            (0._real32, 0._real32), (0._real64, 0._real64), "a", &
                            client%compiler%layout)
        call c_survey_small_types(0._half, 0._bfloat, .true._c_bool, .true., client%compiler%layout)
        client%compiler%halt = c_funloc(halt)
        call report(c_init(trim(options)//c_null_char, client%handle), stat)
    end subroutine

    subroutine dart_phase(client, phase, stat)
        type(dart_client), intent(in) :: client
        integer, intent(in) :: phase
        integer, intent(out), optional :: stat
        call report(c_phase(client%handle, int(phase, c_int)), stat)
    end subroutine

    subroutine wait_real64(client, ticket, seconds, stat)
        type(dart_client), intent(in) :: client
        integer(dart_ticket), intent(in) :: ticket
        real(real64), intent(in) :: seconds
        integer, intent(out), optional :: stat
        call report(c_wait(client%handle, ticket, seconds), stat)
    end subroutine

    subroutine would_block_64(client, size, blocks, stat)
        type(dart_client), intent(in) :: client
        integer(int64), intent(in) :: size
        logical, intent(out) :: blocks
        integer, intent(out), optional :: stat
        integer(c_int) :: answer
        answer = c_would_block(client%handle, int(max(size, 0_int64), c_size_t))
        blocks = answer == 1
        call report(min(answer, 0_c_int), stat)
    end subroutine

    subroutine dart_get_stats(client, stats, stat)
        type(dart_client), intent(in) :: client
        type(dart_stats), intent(out) :: stats
        integer, intent(out), optional :: stat
        call report(c_get_stats(client%handle, stats, c_sizeof(stats)), stat)
    end subroutine

    subroutine dart_get_rank(client, rank, ranks, stat)
        type(dart_client), intent(in) :: client
        integer, intent(out) :: rank
        integer, intent(out), optional :: ranks, stat
        integer(c_int32_t) :: mine, total
        mine = -1
        total = 0
        call report(c_get_rank(client%handle, mine, total), stat)
        rank = mine
        if (present(ranks)) ranks = total
    end subroutine

    subroutine dart_finalize(client, stat)
        type(dart_client), intent(inout) :: client
        integer, intent(out), optional :: stat
        call report(c_finalize(client%handle), stat)
        client%handle = c_null_ptr
    end subroutine

    subroutine dart_open(client, name, stream, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: name
        type(dart_stream), intent(out) :: stream
        integer, intent(out), optional :: stat
        stream%compiler = client%compiler
        call report(c_open(client%handle, trim(name)//c_null_char, stream%handle), stat)
    end subroutine

    subroutine truncate_64(stream, size, stat)
        type(dart_stream), intent(in) :: stream
        integer(int64), intent(in) :: size
        integer, intent(out), optional :: stat
        call report(c_truncate(stream%handle, size), stat)
    end subroutine

    subroutine dart_close(stream, ticket, stat)
        type(dart_stream), intent(inout) :: stream
        integer(dart_ticket), intent(out), optional :: ticket
        integer, intent(out), optional :: stat
        integer(dart_ticket) :: issued
        issued = 0
        call report(c_close(stream%handle, issued), stat)
        stream%handle = c_null_ptr
        if (present(ticket)) ticket = issued
    end subroutine

    subroutine dart_abort(stream, stat)
        type(dart_stream), intent(inout) :: stream
        integer, intent(out), optional :: stat
        call report(c_abort(stream%handle), stat)
        stream%handle = c_null_ptr
    end subroutine

    subroutine open_step_64(client, series, step, stream, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int64), intent(in) :: step
        type(dart_stream), intent(out) :: stream
        integer, intent(out), optional :: stat
        stream%compiler = client%compiler
        call report(c_open_step(client%handle, trim(series)//c_null_char, step, stream%handle), &
                    stat)
    end subroutine

    subroutine latest_step_64_64(client, series, at_most, step, writers, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int64), intent(in) :: at_most
        integer(int64), intent(out) :: step
        integer, intent(out), optional :: writers, stat
        integer(c_int32_t) :: ranks
        step = -1
        ranks = 0
        call report(c_latest_step(client%handle, trim(series)//c_null_char, at_most, step, ranks), &
                    stat)
        if (present(writers)) writers = ranks
    end subroutine

    ! `most` is the highest step that the caller's variable holds.
    subroutine next_step(client, series, after, seconds, most, step, writers, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int64), intent(in) :: after, most
        class(*), intent(in) :: seconds
        integer(int64), intent(out) :: step
        integer, intent(out), optional :: writers, stat
        integer(c_int32_t) :: ranks
        step = after
        ranks = 0
        call report(c_next_step(client%handle, trim(series)//c_null_char, after, &
                                as_real64(seconds), most, step, ranks), stat)
        if (present(writers)) writers = ranks
    end subroutine

    subroutine dart_mark_failed(client, stat)
        type(dart_client), intent(in) :: client
        integer, intent(out), optional :: stat
        call report(c_mark_failed(client%handle), stat)
    end subroutine

    subroutine dart_size(client, name, size, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: name
        integer(int64), intent(out) :: size
        integer, intent(out), optional :: stat
        size = -1
        call report(c_size(client%handle, trim(name)//c_null_char, size), stat)
    end subroutine

    ! Not of deferred length, which gfortran keeps in a variable that threads share.
    pure function dart_last_error() result(message)
        character(c_strlen(c_last_error())) :: message
        call c_bcopy(c_last_error(), message, len(message, c_size_t))
    end function

    subroutine report(error, stat)
        integer(c_int), intent(in) :: error
        integer, intent(out), optional :: stat
        if (present(stat)) then
            stat = error
        else if (error /= 0) then
            call halt()
        end if
    end subroutine

    subroutine halt() bind(C, name="")
        error stop "dartio: "//dart_last_error()
    end subroutine

    ! The rest only convert the kinds of numbers that programs pass.

    subroutine wait_real32(client, ticket, seconds, stat)
        type(dart_client), intent(in) :: client
        integer(dart_ticket), intent(in) :: ticket
        real(real32), intent(in) :: seconds
        integer, intent(out), optional :: stat
        call wait_real64(client, ticket, real(seconds, real64), stat)
    end subroutine

    subroutine wait_int32(client, ticket, seconds, stat)
        type(dart_client), intent(in) :: client
        integer(dart_ticket), intent(in) :: ticket
        integer(int32), intent(in) :: seconds
        integer, intent(out), optional :: stat
        call wait_real64(client, ticket, real(seconds, real64), stat)
    end subroutine

    subroutine would_block_32(client, size, blocks, stat)
        type(dart_client), intent(in) :: client
        integer(int32), intent(in) :: size
        logical, intent(out) :: blocks
        integer, intent(out), optional :: stat
        call would_block_64(client, int(size, int64), blocks, stat)
    end subroutine

    subroutine truncate_32(stream, size, stat)
        type(dart_stream), intent(in) :: stream
        integer(int32), intent(in) :: size
        integer, intent(out), optional :: stat
        call truncate_64(stream, int(size, int64), stat)
    end subroutine

    subroutine open_step_32(client, series, step, stream, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int32), intent(in) :: step
        type(dart_stream), intent(out) :: stream
        integer, intent(out), optional :: stat
        call open_step_64(client, series, int(step, int64), stream, stat)
    end subroutine

    subroutine latest_step_32_64(client, series, at_most, step, writers, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int32), intent(in) :: at_most
        integer(int64), intent(out) :: step
        integer, intent(out), optional :: writers, stat
        call latest_step_64_64(client, series, int(at_most, int64), step, writers, stat)
    end subroutine

    subroutine latest_step_64_32(client, series, at_most, step, writers, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int64), intent(in) :: at_most
        integer(int32), intent(out) :: step
        integer, intent(out), optional :: writers, stat
        integer(int64) :: limit, found
        limit = min(at_most, int(huge(step), int64))
        call latest_step_64_64(client, series, limit, found, writers, stat)
        step = int(found, int32)
    end subroutine

    subroutine latest_step_32_32(client, series, at_most, step, writers, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int32), intent(in) :: at_most
        integer(int32), intent(out) :: step
        integer, intent(out), optional :: writers, stat
        call latest_step_64_32(client, series, int(at_most, int64), step, writers, stat)
    end subroutine

    ! One procedure for each kind of `seconds` too would make twelve of dart_next_step.
    real(real64) function as_real64(seconds)
        class(*), intent(in) :: seconds
        select type (seconds)
        type is (real(real64))
            as_real64 = seconds
        type is (real(real32))
            as_real64 = real(seconds, real64)
        type is (integer(int32))
            as_real64 = real(seconds, real64)
        type is (integer(int64))
            as_real64 = real(seconds, real64)
        class default
            as_real64 = transfer(-1_int64, as_real64) ! a NaN, which the library refuses
        end select
    end function

    subroutine next_step_64_64(client, series, after, seconds, step, writers, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int64), value :: after
        class(*), intent(in) :: seconds
        integer(int64), intent(inout) :: step
        integer, intent(out), optional :: writers, stat
        call next_step(client, series, after, seconds, huge(step), step, writers, stat)
    end subroutine

    subroutine next_step_32_64(client, series, after, seconds, step, writers, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int32), value :: after
        class(*), intent(in) :: seconds
        integer(int64), intent(inout) :: step
        integer, intent(out), optional :: writers, stat
        call next_step_64_64(client, series, int(after, int64), seconds, step, writers, stat)
    end subroutine

    subroutine next_step_64_32(client, series, after, seconds, step, writers, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int64), value :: after
        class(*), intent(in) :: seconds
        integer(int32), intent(inout) :: step
        integer, intent(out), optional :: writers, stat
        integer(int64) :: most, found
        most = huge(step)
        call next_step(client, series, after, seconds, most, found, writers, stat)
        step = int(min(found, most), int32)
    end subroutine

    subroutine next_step_32_32(client, series, after, seconds, step, writers, stat)
        type(dart_client), intent(in) :: client
        character(*), intent(in) :: series
        integer(int32), value :: after
        class(*), intent(in) :: seconds
        integer(int32), intent(inout) :: step
        integer, intent(out), optional :: writers, stat
        call next_step_64_32(client, series, int(after, int64), seconds, step, writers, stat)
    end subroutine
end module
