"""An installation in a folder, which is used only through commands and the REST API."""

import contextlib
import os
import subprocess
import sys

from tests.support.api import Api
from tests.support.processes import Commands
from tests.support.servers import Postgres


class Site:
    def __init__(self, folder, postgres, commands):
        self.folder, self._postgres, self.commands = folder, postgres, commands

    @classmethod
    @contextlib.contextmanager
    def at(cls, folder, **env):
        with Postgres() as postgres:
            postgres.execute("admin", "postgres", "CREATE DATABASE frozen")
            env |= {"DATABASE_URL": postgres.socket_url("admin", "frozen")}
            env |= {"COUNTERFOIL_WEBHOOK_NETWORKS": "127.0.0.1"}
            with Commands(COUNTERFOIL_HOME=folder / "home", **env) as commands:
                yield cls(folder, postgres, commands)

    def postgres(self, program, *arguments):
        url = self.commands.env["DATABASE_URL"]
        options = ["--no-owner", "--no-acl", f"--dbname={url}", *arguments]
        subprocess.run([self._postgres.bin / program, *options], check=True, cwd=self.folder)

    def sql(self, *statements):
        return self._postgres.execute("admin", "frozen", *statements)

    def run(self, *arguments):
        done = self.commands.run(*arguments, cwd=self.folder)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def start(self):
        self.web, self.watchdog = self.commands.web(), self.commands.watchdog()
        self.worker = self.commands.worker("agents", 3, cwd=self.folder)

    def client(self, token):
        return Api(token, self.web.url)

    def enter_remote_task(self, token):
        env = os.environ | {"URL": self.web.url, "TOKEN": token, "no_proxy": "*"}
        subprocess.run([sys.executable, "agents.py"], check=True, cwd=self.folder, env=env)

    @property
    def books(self):
        return (self.folder / "books.txt").read_text().splitlines()
