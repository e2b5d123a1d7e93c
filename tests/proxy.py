"""A proxy in front of Dovecot that misbehaves as providers are reported to."""

import re
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

CUT = object()  # an answer that drops the connection
CUT_AFTER = object()  # the same, once the server has obeyed


class Proxy(socketserver.ThreadingTCPServer):
    """`answer` may answer a command in the server's place, and `rewrite` changes its lines."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Session)
        self.upstream, self.commands = port, []
        self.url = f"imap://user@127.0.0.1:{self.server_address[1]}"
        self.answer, self.rewrite = lambda _command: None, lambda line: line

    def fetched(self):
        """Return the UIDs of the bodies that were asked for, and forget the commands so far."""
        lists = re.findall(rb"FETCH ([\d,]+) \([^)]*BODY", b"\n".join(self.commands))
        self.commands.clear()
        return [int(uid) for each in lists for uid in each.split(b",")]


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        proxy, self.last_tag = self.server, None
        with socket.create_connection(("127.0.0.1", proxy.upstream)) as upstream, suppress(OSError):
            threading.Thread(target=self._relay, args=[upstream], daemon=True).start()
            for line in self.rfile:
                tag, _, command = line.rstrip().partition(b" ")
                answer = proxy.answer(command) if command else None
                if answer is CUT:
                    break
                if answer is CUT_AFTER:
                    self.last_tag = tag + b" "
                elif answer:
                    *untagged, last = answer.split(b"\n")
                    self.wfile.write(b"\r\n".join([*untagged, tag + b" " + last, b""]))
                    continue
                proxy.commands.append(command)
                upstream.sendall(line)
            upstream.shutdown(socket.SHUT_RDWR)

    def _relay(self, upstream):
        with suppress(OSError, ValueError), upstream.makefile("rb") as lines:
            for line in lines:
                if self.last_tag and line.startswith(self.last_tag):
                    break
                literal = re.search(rb"\{(\d+)\}\r\n", line)
                self.wfile.write(
                    self.server.rewrite(line) + lines.read(int(literal[1]) if literal else 0)
                )
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def before(account):
    with Proxy(account.plain_port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
