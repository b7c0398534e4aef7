"""The machine's own PostgreSQL, Redis and RabbitMQ, each started on loopback for one test."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from console.install.embedded import programs
from console.install.embedded.account import account_for
from console.install.embedded.database import accepts_connections
from console.install.embedded.layout import Layout
from tests.support.waiting import free_port, program, until


def certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, which is its own authority, and its key."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [program("openssl"), *request.split(), *names, "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    """Only TCP asks for a password. With a `client` certificate, it asks for TLS and that too."""

    def __init__(self, client=None):
        self._client = client

    def __enter__(self):
        account, self.port = account_for(), free_port()
        self.folder = folder = Path(tempfile.mkdtemp(dir="/tmp"))
        os.chown(folder, account.uid, account.gid)
        self.bin, data = programs.choose(Layout(folder), account, None).folder, folder / "data"
        initdb = [self.bin / "initdb", "-D", data, "-U", "admin", "-E", "UTF8", "-A", "trust", "-N"]
        account.spawn(initdb, capture=True).communicate()
        tcp, settings = "host all all 127.0.0.1/32 scram-sha-256", []
        if self._client:
            self.cert, key = certificate(folder, "server")
            os.chown(key, account.uid, account.gid)
            clients = shutil.copy(self._client, folder)
            tcp = "hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca"
            files = {"cert": self.cert, "key": key, "ca": clients}
            settings = ["--ssl=on", *(f"--ssl_{name}_file={file}" for name, file in files.items())]
        (data / "pg_hba.conf").write_text(f"local all all trust\n{tcp}\n")
        where = ["-k", folder, "-h", "127.0.0.1", "-p", str(self.port)]
        postgres = [self.bin / "postgres", "-D", data, *where, *settings]
        self._process = account.spawn(postgres, capture=True)
        admin = {"host": str(folder), "port": str(self.port), "user": "admin", "dbname": "postgres"}
        until(lambda: accepts_connections(admin), "PostgreSQL")
        return self

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGINT)
        self._process.communicate()
        shutil.rmtree(self.folder)
        shutil.rmtree(Layout(self.folder).program_copy, ignore_errors=True)

    def socket_url(self, user, database):
        return f"postgresql://{user}@/{database}?host={self.folder}&port={self.port}"

    def execute(self, user, database, *statements):
        """The last statement's rows, if it has any."""
        with psycopg.connect(self.socket_url(user, database), autocommit=True) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


class Broker:
    """It speaks only TLS. `url` trusts its certificate, and `address` says nothing of one."""

    def __init__(self, folder):
        self.folder, self.port, self._processes = folder, free_port(), []
        self.cert, self.key = certificate(folder, "broker")
        self.address = self.ADDRESS.format(port=self.port)
        self.url = f"{self.address}?ssl_ca_certs={self.cert}"

    def spawn(self, *command, port, **env):
        with (self.folder / "log").open("a") as log:
            options = {"stdout": log, "stderr": log, "start_new_session": True}
            process = subprocess.Popen(command, cwd=self.folder, env=os.environ | env, **options)
        self._processes.append(process)
        until(lambda: listens(port) or process.poll() is not None, f"{command[0]} to start", 120)
        assert process.poll() is None, (self.folder / "log").read_text()

    def kill(self):
        while self._processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg((process := self._processes.pop()).pid, signal.SIGKILL)
            process.wait()
        until(lambda: not listens(self.port), "the broker to end")


class Redis(Broker):
    ADDRESS = "rediss://127.0.0.1:{port}/0"

    def start(self):
        options = f"--bind 127.0.0.1 --port 0 --tls-port {self.port} --tls-auth-clients no"
        files = ["--tls-cert-file", self.cert, "--tls-key-file", self.key]
        self.spawn(program("redis-server"), *options.split(), *files, port=self.port)


class RabbitMQ(Broker):
    ADDRESS = "amqps://guest:guest@127.0.0.1:{port}/"
    # Debian's wrapper on PATH would switch to the system's own account and folders.
    SERVER = ("/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server")
    ERLANG = "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false"

    def start(self):
        server, names = program(*self.SERVER), free_port()
        self.spawn(program("epmd"), "-address", "127.0.0.1", "-port", str(names), port=names)
        (config := self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nlisteners.ssl.default = 127.0.0.1:{self.port}\n"
            f"ssl_options.certfile = {self.cert}\nssl_options.keyfile = {self.key}\n"
            "distribution.listener.interface = 127.0.0.1\n"
        )
        settings = {
            "NODENAME": "test@localhost",
            "DIST_PORT": free_port(),
            "CONFIG_FILE": config,
            "CONF_ENV_FILE": self.folder / "absent",
            "ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "MNESIA_BASE": self.folder / "data",
            "LOG_BASE": self.folder,
            "SERVER_ADDITIONAL_ERL_ARGS": self.ERLANG,
        }
        env = {f"RABBITMQ_{name}": str(value) for name, value in settings.items()}
        erlang = {"ERL_EPMD_PORT": str(names), "ERL_EPMD_ADDRESS": "127.0.0.1"}
        self.spawn(server, port=self.port, HOME=str(self.folder), **erlang, **env)
