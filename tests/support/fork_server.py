"""Starts `python -m allot` by forking a process that has already imported the roles.

Importing takes a role about a second of CPU, and the tests start hundreds. Each is still a process of its
own, with its own environment, signals and exit code. `tests/live/test_sandbox.py` starts them from nothing.
"""

import atexit
import functools
import gc
import json
import multiprocessing.connection
import os
import runpy
import signal
import socket
import subprocess
import sys
from importlib import import_module

from allot.sandbox.processes import Child, die_with_parent

ALLOT = [sys.executable, "-m", "allot"]
_PRELOADED = (
    "allot.cli",
    "allot.commands.roles",
    "binders.role",
    "rich.table",
    "runtime.kube_client",
    "scheduler.role",
    "watchers.role",
)
# Python and the libraries read some other variables on import, so a change of those needs a true start.
_READ_AFTER_IMPORT = ("ALLOT_", "COLUMNS", "GOGC", "KUBECONFIG", "OTEL_", "PYTEST_")
_OWN_ENVIRONMENT = dict(os.environ)
_SERVERS = 3
_LARGEST_REQUEST = 1 << 18


class Forked:
    """What the tests use of a `subprocess.Popen`."""

    def __init__(self, server_number, command, environment, folder, output, errors):
        self.returncode = None
        pid_end, their_pid_end = os.pipe()
        self._pid = os.fdopen(pid_end)
        self._exit, their_exit = socket.socketpair()
        request = json.dumps([command[len(ALLOT) :], environment, str(folder)]).encode()
        files = [their_pid_end, their_exit.fileno(), output.fileno(), errors.fileno()]
        socket.send_fds(_server(server_number), [request], files)
        os.close(their_pid_end)
        their_exit.close()

    @functools.cached_property
    def pid(self):
        """It is read late, since a server that is still importing would hold up the event loop."""
        return int(self._pid.read())

    def poll(self):
        return self._exit_code(0)

    def wait(self, timeout=None):
        if self._exit_code(timeout) is None:
            raise subprocess.TimeoutExpired("allot", timeout)
        return self.returncode

    def kill(self):
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)

    def _exit_code(self, timeout):
        if self.returncode is None and multiprocessing.connection.wait([self._exit], timeout):
            self.returncode = int(self._exit.recv(32, socket.MSG_PEEK))  # Another thread may wait too.
        return self.returncode

    def __del__(self):
        self._pid.close()
        self._exit.close()


def can_fork(command, environment):
    changed = {name for name, _ in environment.items() ^ _OWN_ENVIRONMENT.items()}
    is_allot = command[: len(ALLOT)] == ALLOT
    return (
        sys.platform == "linux" and is_allot and all(name.startswith(_READ_AFTER_IMPORT) for name in changed)
    )


def start_role(role):
    """Take the place of `RoleProcess.start`."""
    if not can_fork(role.command, role._environment):
        Child.start(role)
        return
    # Forks share their server's hash seed. Workers must not, or an order that depends on it would pass.
    server_number = int(role.name.rpartition("-")[2]) % _SERVERS
    with role.log.open("ab") as log:
        role._process = Forked(server_number, role.command, role._environment, role._folder, log, log)


@functools.cache
def _server(_number):
    our_end, their_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with their_end:
        subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=their_end,
            env=_OWN_ENVIRONMENT,
            start_new_session=True,
            preexec_fn=die_with_parent,
        )
    return our_end


def _next_request():
    """Fork for each request, and return it in the fork. The server itself ends with the tests."""
    requests = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Nobody waits for these forks.
    while True:
        request, files, _, _ = socket.recv_fds(requests, _LARGEST_REQUEST, 4)
        if not request:
            os._exit(0)
        if os.fork() == 0:
            die_with_parent()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            requests.close()
            return json.loads(request), files
        for file in files:
            os.close(file)


def _fork_and_report(pid_end, exit_end):
    """Return in a new process. This one tells the tests its id and then its exit code."""
    if pid := os.fork():
        try:
            os.write(pid_end, str(pid).encode())
            os.close(pid_end)
            os.write(exit_end, str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])).encode())
        finally:
            os._exit(0)
    os.close(pid_end)
    os.close(exit_end)
    die_with_parent()


def _run_allot():
    """Join threads and run exit handlers as usual, but spare the freeing of every module."""
    code = 1

    @atexit.register
    def leave():
        sys.stdout.flush()
        os._exit(code)

    try:
        runpy.run_module("allot", run_name="__main__")
        code = 0
    except SystemExit as ending:
        code = ending.code or 0


def _serve():
    for module in _PRELOADED:
        import_module(module)
    gc.freeze()  # A fork that scanned these objects would copy every page that holds one.
    (arguments, environment, folder), (pid_end, exit_end, output, errors) = _next_request()
    os.dup2(output, sys.stdout.fileno())
    os.dup2(errors, sys.stderr.fileno())
    _fork_and_report(pid_end, exit_end)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    _run_allot()


if __name__ == "__main__":
    _serve()
