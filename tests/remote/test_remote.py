"""examples/remote, over shared memory and TCP on loopback."""

import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.program import PROGRAM
from tests.support.toolchain import REPOSITORY, STRICT, shell

SERVED = "on the server"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder that the example's script leaves."""
    if subprocess.run(
        ["c++", "-E", "-xc++", "-include", "ucp/api/ucp.h", os.devnull], capture_output=True
    ).returncode:
        pytest.skip("there is no UCX")
    build = tmp_path_factory.mktemp("build")
    environment = {"ONNX2CPP_EXECUTABLE": PROGRAM, "ONNX2CPP_BUILD_DIR": str(build), "UCX_TLS": "sm,tcp"}
    printed = shell(
        REPOSITORY / "examples/remote/run", environment=environment | {"CXXFLAGS": " ".join(STRICT)}
    ).stdout
    assert printed.count(SERVED) == 4 and "here, since there is no connection" in printed
    return build / "remote"


@pytest.fixture(params=["sm,tcp", "tcp"])
def start(request, programs):
    """Starts programs, and ends them with the test."""
    with ExitStack() as stack:

        def start(name, *arguments):
            process = subprocess.Popen(
                [programs / name, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | {"UCX_TLS": request.param, "UCX_LOG_FILE": "stderr"},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def serve(start, port=0):
    server = start("server", port)
    return server, int(server.stdout.readline().split()[-1])


def send(client, size):
    print(size, file=client.stdin, flush=True)


def outcome(client):
    """Where a call was computed, once its LLRs are found right. A GPU may round a few the other way."""
    difference, place = re.fullmatch(
        r"\d+ symbols, within (\d+) of a local call: (.*)\n", client.stdout.readline()
    ).groups()
    assert int(difference) <= 1
    return place


def call(client, size):
    send(client, size)
    return outcome(client)


def is_served_again(client, size):
    deadline = time.monotonic() + 30
    while call(client, size) != SERVED:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


@contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    yield
    process.send_signal(signal.SIGCONT)


def test_every_size_is_served_up_to_the_bound(start):
    client = start("client", serve(start)[1], 20000)
    for size in [0, 1, 1000, 1001, 45864, 7]:
        assert call(client, size) == SERVED
    assert "too large" in call(client, 45865)


def test_a_client_survives_a_stalled_and_a_dead_server(start):
    server, port = serve(start)
    client = start("client", port, 300)
    for size in [12, 5000]:
        assert is_served_again(client, size)
        with stopped(server):
            assert "didn't answer in time" in call(client, size)
            assert "overdue" in call(client, size + 1)
    assert is_served_again(client, 77)
    server.kill()
    server.wait()
    assert call(client, 512) != SERVED
    serve(start, port)
    assert is_served_again(client, 512)


def test_the_server_outlives_more_dead_clients_than_it_has_places(start):
    server, port = serve(start)
    for number in range(18):
        client = start("client", port, 20000)
        assert call(client, 5) == SERVED
        with stopped(server):
            send(client, 5000 if number % 2 else 5)
            time.sleep(0.02)
            client.kill()
            client.wait()
    assert call(start("client", port, 20000), 5000) == SERVED


def test_bad_requests_are_refused(start, programs):
    if not (programs / "bad_requests").exists():
        source = REPOSITORY / "tests/remote/bad_requests.cpp"
        shell(
            "c++", "-std=c++17", f"-I{REPOSITORY}", source, "-o", programs / "bad_requests", "-lucp", "-lucs"
        )
    fingerprint = re.search(r'fingerprint = "(\w+)"', (programs / "demapper.hxx").read_text())[1]
    done, malformed, other_model, too_large = "0123"
    statuses = start("bad_requests", serve(start)[1], fingerprint).stdout.read().split()
    assert statuses == [malformed, malformed, other_model, too_large, too_large, done]


def test_the_server_listens_on_loopback_alone(start):
    server, _ = serve(start)
    descriptors = {os.readlink(path) for path in Path(f"/proc/{server.pid}/fd").iterdir()}
    rows = [
        line.split()
        for table in Path("/proc/net").glob("tcp*")
        for line in table.read_text().splitlines()[1:]
    ]
    assert {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in descriptors} == {"0100007F"}
