"""The calls of dartio.h, as docs/reference/api.md describes them."""

import errno
import os
import random
import struct

import pytest
from rig import MIB, DartError, delivered, eventually, partials, payload


def failure_of(call, *arguments, **keywords):
    with pytest.raises(DartError) as failure:
        call(*arguments, **keywords)
    return failure.value.errno, failure.value.strerror


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("bufer=1MB", "unknown option 'bufer'; the options are contact, rank"),
        ("buffer=64", "buffer: '64' is not a size with a unit"),
        ("buffer=1B", "buffer: '1B' is not between 4 KiB and"),
        ("buffer", "buffer needs a value"),
        ("timeout=60", "timeout: '60' is not a duration with a unit"),
        ("ack=maybe", "ack: 'maybe' is not one of durable, staged"),
        ("rank=-1", "rank: '-1' is not a whole number"),
        ("rank=4,ranks=4", "rank must be less than ranks"),
    ],
)
def test_a_bad_option_is_named(rig, options, words):
    code, message = failure_of(rig.application().call, "init", text=options)
    assert code == errno.EINVAL and words in message


def test_a_buffer_larger_than_the_machine_is_refused_untouched(rig):
    code, message = failure_of(rig.client, buffer="60TiB")
    assert code == errno.ENOMEM and "do not fit" in message


def test_options_come_from_the_string_then_the_environment(rig):
    rig.server()
    variables = {"DARTIO_CONTACT": str(rig.contact), "DARTIO_BUFFER": "1 MB"}
    client = rig.application(env=os.environ | variables)
    client.call("init")
    assert (client.would_block(10**6), client.would_block(10**6 + 1)) == (False, True)

    client = rig.application(env=os.environ | variables)
    client.call("init", text=" Buffer = 2MB , ack=Staged, ")
    assert (client.would_block(2 * 10**6), client.would_block(2 * 10**6 + 1)) == (False, True)

    client = rig.application(env=os.environ | {"DARTIO_TIMEOUT": "soon"})
    assert "DARTIO_TIMEOUT: 'soon'" in failure_of(client.call, "init")[1]


def test_a_manifest_has_the_documented_layout_and_the_launchers_rank(rig):
    rig.server("--buffer-size", "4KiB")
    launcher = {"SLURM_PROCID": "1", "OMPI_COMM_WORLD_RANK": "5", "OMPI_COMM_WORLD_SIZE": "8"}
    client = rig.application(env=os.environ | launcher)
    client.call("init", text=rig.options(run="monday"))
    client.open_step("a", 7).write(bytes(5000)).close().wait()

    (segment,) = (rig.out / "a/7").glob(".dartio-*.manifest")
    log = segment.read_bytes()
    layout = struct.Struct("<4sHHI QQI Q H6s QQIIQ QQ 2Q Q QBQQQBI QQ Q")
    magic, version, kind, length, _, _, epoch, _, _, name, *rest = layout.unpack_from(log)
    size, run, rank, writers, _, chunk_bytes, chunks, _, _, _, run_order, *_ = rest
    assert (magic, version, kind, length, epoch) == (b"DREC", 1, 1, layout.size, 0)
    assert name == b"a/7/5\0"
    assert (size, rank, writers, chunk_bytes, chunks) == (5000, 5, 8, 4096, 2)
    assert run != 0 and run_order == 1
    assert struct.unpack_from("<4sHH", log, length) == (b"DREC", 1, 2)


@pytest.mark.parametrize(
    "variables",
    [{"PALS_RANKID": "0"}, {"PMIX_RANK": "3"}, {"DARTIO_RANK": "3", "PMI_SIZE": "2"}],
    ids=lambda variables: next(iter(variables)),
)
def test_a_step_needs_the_number_of_ranks_and_a_plain_file_does_not(rig, variables):
    """Or else rank 0's part would be a complete step, for which --keep removes a whole one."""
    rig.server()
    client = rig.application(env=os.environ | variables)
    client.call("init", text=rig.options())
    error, message = failure_of(client.open_step, "ckpt", 1)
    assert (error, "DARTIO_RANKS" in message) == (errno.EINVAL, True)
    client.put("plain", b"x").wait()

    client.finalize()
    client.call("init", text=rig.options(ranks=4, run="only"))
    client.open_step("ckpt", 1).close().wait()


SLURM_STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}
HYDRA = {"PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": "0", "PMIX_NAMESPACE": "1132593153"}


def launched(rig, variables, rank):
    client = rig.application(env=os.environ | variables)
    client.call("init", text=rig.options(rank=rank, ranks=2))
    return client


def test_a_step_of_several_ranks_needs_a_name_for_the_launch(rig):
    rig.server()
    nameless = [
        {},
        {"PBS_JOBID": "7.head"} | HYDRA,
        {"SLURM_JOB_ID": "7"},
        SLURM_STEP | HYDRA,
        SLURM_STEP | {"SLURM_STEP_NUM_TASKS": "1"},
        OPEN_MPI | {"LSB_JOBID": "7", "JSM_NAMESPACE_RANK": "0"},
    ]
    for variables in nameless:
        client = launched(rig, variables, 0)
        error, message = failure_of(client.open_step, "ckpt", 1)
        assert (error, "DARTIO_RUN" in message) == (errno.EINVAL, True), variables
    client.put("plain", b"x").wait()


@pytest.mark.parametrize(
    ("shared", "differing"),
    [
        (SLURM_STEP, "SLURM_STEP_ID"),
        (SLURM_STEP, "SLURM_RESTART_COUNT"),
        (OPEN_MPI, "OMPI_MCA_orte_precondition_transports"),
        (SLURM_STEP | HYDRA, "I_MPI_HYDRA_UUID"),
        ({"PBS_JOBID": "7.head"}, "PALS_APID"),
        (SLURM_STEP | {"FLUX_TASK_RANK": "0"}, "FLUX_JOB_ID"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_halves_of_two_launches_make_no_step(rig, shared, differing):
    rig.server()
    first, second = (shared | {differing: value} for value in "12")
    crashed = launched(rig, first, 0)
    crashed.open_step("ckpt", 1).close().wait()
    crashed.process.crash()
    client = launched(rig, second, 1)
    client.open_step("ckpt", 1).close().wait()
    assert failure_of(client.latest_step, "ckpt")[0] == errno.ENOENT
    launched(rig, second, 0).open_step("ckpt", 1).close().wait()
    assert client.latest_step("ckpt") == (1, 2)


def test_a_program_that_a_batch_script_starts_by_itself_is_the_only_rank(rig):
    rig.server()
    batch_script = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}
    client = rig.application(env=os.environ | batch_script)
    client.call("init", text=rig.options())
    client.open_step("ckpt", 5).close().wait()
    assert client.latest_step("ckpt") == (5, 1)


def test_a_bad_name_is_refused_and_harms_no_other_stream(rig):
    rig.server()
    client = rig.client()
    for name in ["", "/tmp/x", "../x", "a/../x", "a/", ".dartio/x"]:
        assert failure_of(client.open, name)[0] == errno.EINVAL
    for name in ["x" * 256, "a/" * 512 + "b"]:
        assert failure_of(client.open, name)[0] == errno.ENAMETOOLONG
    names = ["x" * 255, "a/" * 511 + "bc", "sp ace/ü$(x)%s"]
    for name in names:
        client.put(name, b"1")
    client.finalize()
    assert delivered(rig.out) == dict.fromkeys(names, b"1")


def test_a_ticket_is_pending_then_final_and_can_be_waited_on_again(rig):
    server = rig.server()
    client = rig.client()
    server.freeze()
    stream = client.put("a", b"data")
    assert failure_of(stream.wait, 0)[0] == errno.EAGAIN
    assert failure_of(stream.wait, 0.01)[0] == errno.EAGAIN
    server.thaw()
    for seconds in (-1, 0, float("inf")):
        stream.wait(seconds)
    assert failure_of(stream.wait, float("nan"))[0] == errno.EINVAL
    assert failure_of(client.open("b").wait)[0] == errno.EINVAL


def test_a_failure_stays_with_its_ticket_and_fails_finalize(rig):
    rig.server()
    client = rig.client()
    client.put("taken/file", b"1").wait()
    doomed = [client.put("taken", b"2") for _ in range(100)]
    for stream in doomed + doomed:
        assert failure_of(stream.wait)[0] == errno.EISDIR
    assert "taken: cannot give the file its name" in failure_of(doomed[-1].wait)[1]
    client.put("fine", b"3").wait()
    code, message = failure_of(client.finalize)
    assert code == errno.EISDIR and message.startswith("100 streams failed; the first was taken")


def test_would_block_follows_the_buffer_and_lending_takes_none_of_it(rig):
    server = rig.server()
    client = rig.client(buffer="3MB")
    server.freeze()
    stream = client.open("a").write(bytes(1_000_000)).lend(bytes(8 * MIB)).close()
    assert (client.would_block(2_000_000), client.would_block(2_000_001)) == (False, True)
    last = client.put("b", bytes(2_000_000))  # returns although the server stands still
    assert (client.would_block(0), client.would_block(1)) == (False, True)
    server.thaw()
    stream.wait()
    last.wait()
    assert not client.would_block(3_000_000)
    assert client.process.log == ""


@pytest.mark.parametrize("buffer", ["4KiB", "10kB", "1MiB"])
def test_short_writes_to_many_streams_share_any_buffer(rig, buffer):
    rig.server("--buffer-size", "4KiB")
    client = rig.client(buffer=buffer)
    chance = random.Random(buffer)
    streams = {name: client.open(name) for name in "abcde"}
    files, ends = {name: bytearray() for name in streams}, dict.fromkeys(streams, 0)
    for _ in range(1500):
        name, data = chance.choice("aaaabcde"), chance.randbytes(chance.choice([1, 8, 64, 700]))
        if chance.random() < 0.9:
            offset = ends[name]
            ends[name] += len(data)
            streams[name].write(data)
        else:
            offset = chance.choice([ends[name], chance.randint(0, ends[name])])
            streams[name].pwrite(data, offset)
        files[name][offset : offset + len(data)] = data
    for stream in streams.values():
        stream.close()
    client.finalize()
    assert delivered(rig.out) == files


def test_short_writes_count_against_the_buffer_and_learn_of_a_failure(rig):
    rig.server("--buffer-size", "4KiB")
    client = rig.client(buffer="1MB")
    stream = client.open("a").write(b"1").write(b"23")
    assert (client.would_block(10**6 - 3), client.would_block(10**6 - 2)) == (False, True)

    (rig.out / "taken").mkdir()
    stream = client.open("taken").write(bytes(4097))
    eventually(lambda: rig.status()["streams_failed"] == 1)
    client.put("later", b"1").wait()  # so the client has heard
    assert failure_of(stream.write, b"1")[0] == errno.EISDIR


def test_short_writes_stop_at_the_largest_size_in_the_middle_of_a_block(rig):
    rig.server("--discard", "--buffer-size", "3MiB")
    stream = rig.client(buffer="8MiB").open("a").pwrite(bytes(5), 2**46 - 10)
    assert failure_of(stream.pwrite, bytes(6), 2**46 - 5)[0] == errno.EFBIG


def test_a_stream_that_outgrows_the_buffer_draws_one_warning(rig):
    rig.server()
    client = rig.client(buffer="1MiB")
    for name in "ab":
        client.put(name, payload(2 * MIB))
    client.finalize()
    (warning,) = client.process.log.splitlines()
    assert "a is larger than the client's 1 MiB buffer" in warning


def test_finalize_aborts_what_is_open_commits_what_is_closed_and_fails(rig):
    rig.server()
    client = rig.client()
    client.open("forgotten").write(payload(6 * MIB))
    client.put("closed", b"1")
    assert "forgotten: it was still open" in failure_of(client.finalize)[1]
    assert (delivered(rig.out), partials(rig.out)) == ({"closed": b"1"}, [])


def test_the_limit_on_open_streams_is_stated(rig):
    rig.server()
    client = rig.client()
    streams = [client.open(str(number)) for number in range(256)]
    code, message = failure_of(client.open, "one more")
    assert code == errno.EMFILE and "at most 256" in message
    streams[0].abort()
    client.put("one more", b"1").wait()


@pytest.mark.parametrize("provider", ["tcp", "shm"])
def test_threads_share_a_small_buffer_and_keep_their_signals(rig, provider):
    rig.server("--provider", provider, "--buffer-size", "64KiB")
    variables = [f"DARTIO_CONTACT={rig.contact}", "DARTIO_BUFFER=200kB"]
    run = rig.run("threaded-client", prefix=["env", *variables])
    assert (run.returncode, run.stdout) == (0, ""), run.stderr
    assert delivered(rig.out) == {
        f"{thread}/{number}": b"".join(bytes([thread + i]) * (i * i * 37) for i in range(30))
        for thread in range(6)
        for number in range(20)
    }


def test_threads_may_call_dart_init_while_the_first_one_tunes_libfabric(rig):
    rig.server()
    variables = [f"DARTIO_CONTACT={rig.contact}", "DARTIO_BUFFER=1MiB"]
    run = rig.run("crowded-init", prefix=["env", "-u", "IPATH_NO_BACKTRACE", *variables])
    assert (run.returncode, run.stdout) == (0, "changed, 0 clashes\n"), run.stderr
