"""An IMAP account in a real Dovecot, over TLS on loopback."""

import os
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from typing import NamedTuple

from imapclient import IMAPClient

from tests import delivery_agents
from tests.support import program

LOGIN = ("--password-command", "echo s3cr3t")


class Account(NamedTuple):
    url: str
    port: int
    plain_port: int
    client: IMAPClient
    folder: os.PathLike

    def append(self, folder, raw, *flags):
        self.client.append(folder, raw.replace(b"\n", b"\r\n"), flags)

    def messages(self, folder):
        """Return each message's flags, by its bytes."""
        self.client.select_folder(folder, readonly=True)
        rows = self.client.fetch(self.client.search(), ["BODY.PEEK[]", "FLAGS"]).values()
        return {
            row[b"BODY[]"].replace(b"\r\n", b"\n"): set(row[b"FLAGS"]) - {b"\\Recent"}
            for row in rows
        }

    def renumber(self, folder, validity):
        command = [program("doveadm"), "-c", self.folder / "dovecot.conf", "mailbox", "update"]
        subprocess.run(
            [*command, "-u", "user", "--uid-validity", str(validity), folder], check=True
        )

    def bodies_fetched(self):
        """Return how many bodies each session that has ended was sent."""
        lines = (self.folder / "log").read_text().splitlines()
        return [
            int(line.split("body_count=")[1].split()[0]) for line in lines if "body_count=" in line
        ]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def account(folder, extra="", junk="Nonsense"):
    """The junk folder is known only by its special use. Trust `folder`/cert.pem to connect."""
    port, plain_port, key, certificate = (
        free_port(),
        free_port(),
        folder / "key.pem",
        folder / "cert.pem",
    )
    command = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
    ]
    command += ["-nodes", "-keyout", key, "-out", certificate, "-subj", "/CN=localhost"]
    subprocess.run(
        [*command, "-addext", "subjectAltName=DNS:localhost"], check=True, capture_output=True
    )
    settings = f"""
listen = 127.0.0.1
ssl = yes
ssl_cert = <{certificate}
ssl_key = <{key}
mail_fsync = never
auth_failure_delay = 0
mail_max_userip_connections = 100
service imap-login {{
  inet_listener imaps {{
    port = {port}
  }}
  inet_listener imap {{
    port = {plain_port}
  }}
}}
"""
    special = f"mailbox {junk} {{\n special_use = \\Junk\n auto = subscribe\n}}\n" * bool(junk)
    settings += f"namespace inbox {{\n inbox = yes\n{special}}}\n"
    with delivery_agents.dovecot(folder, settings + extra):
        context = ssl.create_default_context(cafile=certificate)
        client = IMAPClient("localhost", port, ssl_context=context)
        client.login("user", "s3cr3t")
        try:
            yield Account(f"imaps://user@localhost:{port}", port, plain_port, client, folder)
        finally:
            with suppress(OSError):
                client.shutdown()
