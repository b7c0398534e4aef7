"""PostgreSQL clusters that a test may stop, copy, promote and upgrade, each on a loopback port."""

import contextlib
import os
import subprocess
import threading
import time

import psycopg
from django.db import connection
from django.test import override_settings

from console.install.embedded import programs
from console.install.embedded.account import account_for
from console.install.embedded.layout import Layout
from tests.support.servers import listens
from tests.support.waiting import free_port, program, unique, until

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


class Machine:
    """A folder for clusters and pools. `close` ends all that were started in it."""

    def __init__(self, folder):
        self.folder, self.account, self.cleanup = folder, account_for(), contextlib.ExitStack()
        os.chown(folder, self.account.uid, self.account.gid)
        self.bin = programs.choose(Layout(folder), self.account, None).folder

    def close(self):
        self.cleanup.close()

    def run(self, name, *arguments, check=True):
        user = self.account.uid if self.account.borrowed else None
        command = [self.bin / name, *map(str, arguments)]
        done = subprocess.run(command, user=user, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stdout + done.stderr

    def new_cluster(self):
        cluster = Cluster(self)
        self.run("initdb", "-D", cluster.data, "-U", "admin", "-E", "UTF8", "-A", "trust", "-N")
        return cluster

    def pgbouncer(self, cluster, *settings):
        """The URL of a new pool in front of the cluster."""
        pgbouncer, port = program("pgbouncer", "/usr/sbin/pgbouncer"), free_port()
        lines = [
            "[databases]",
            f"postgres = host=127.0.0.1 port={cluster.port} user=admin",
            "[pgbouncer]",
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any",
            *settings,
        ]
        (config := self.folder / unique("pool")).write_text("\n".join(lines) + "\n")
        process = self.account.spawn([pgbouncer, config], capture=True)
        self.cleanup.callback(process.communicate)
        self.cleanup.callback(process.kill)
        until(lambda: listens(port), "PgBouncer")
        return f"postgresql://admin@127.0.0.1:{port}/postgres"


class Cluster:
    def __init__(self, machine):
        self.machine, self.port = machine, free_port()
        self.data = machine.folder / unique("data")
        self.log = self.data.with_suffix(".log")
        machine.cleanup.callback(self.control, "stop", "-m", "immediate", check=False)

    def url(self, database="postgres"):
        return f"postgresql://admin@127.0.0.1:{self.port}/{database}"

    def control(self, *arguments, check=True):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        common = ("-D", self.data, "-w", "-l", self.log, "-o", options)
        self.machine.run("pg_ctl", *common, *arguments, check=check)
        return self

    def sql(self, *statements):
        with psycopg.connect(self.url(), autocommit=True) as admin:
            for statement in statements:
                cursor = admin.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def set(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'", "SELECT pg_reload_conf()")
        until(lambda: self.sql(f"SHOW {name}") == [(value,)], f"{name} to change")

    def base_backup(self, *options):
        """A copy that has not been started. With -R it will be a standby."""
        copy = Cluster(self.machine)
        flags = ("-d", self.url(), "-D", copy.data, "-c", "fast", "--no-sync", *options)
        self.machine.run("pg_basebackup", *flags)
        return copy

    def dump(self):
        self.machine.run("pg_dump", "-Fc", "-f", file := unique("dump"), self.url())
        return file

    def load(self, dump, database="postgres", *options):
        self.machine.run("pg_restore", "-1", "-d", self.url(database), *options, dump)

    @contextlib.contextmanager
    def cutting_waits_short(self, how="cancel"):
        """Each commit that waits for the standby becomes visible without it. Yields their texts."""
        ended, cut = threading.Event(), []

        def cut_all():
            with psycopg.connect(self.url(), autocommit=True) as admin:
                while not ended.is_set():
                    rows = admin.execute(f"SELECT query, pg_{how}_backend(pid) {WAITING}")
                    cut.extend(text for text, _ in rows)
                    time.sleep(0.05)

        (thread := threading.Thread(target=cut_all)).start()
        try:
            yield cut
        finally:
            ended.set()
            thread.join()


class Installation:
    """A home, whose commands and this process both use the cluster that `move_to` names."""

    def __init__(self, home, commands):
        self.home, self.commands = home, commands

    def move_to(self, cluster, database="postgres"):
        self.cluster = cluster
        connection.close()
        connection.settings_dict["NAME"] = database
        address = {"host": "127.0.0.1", "port": cluster.port, "user": "admin", "dbname": database}
        connection.settings_dict["OPTIONS"].update(address)
        self.commands.env["DATABASE_URL"] = cluster.url(database)

    @contextlib.contextmanager
    def in_use(self):
        name, options = connection.settings_dict["NAME"], connection.settings_dict["OPTIONS"]
        connection.settings_dict["OPTIONS"] = dict(options)
        try:
            with override_settings(HOME=self.home):
                yield self
        finally:
            connection.close()
            connection.settings_dict.update(NAME=name, OPTIONS=options)

    def stop_every_part(self):
        for command in self.commands.started:
            if command.popen.poll() is None:
                command.stop()
        connection.close()
