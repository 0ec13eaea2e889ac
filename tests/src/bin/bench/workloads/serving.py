"""Serves itself for so many seconds, with threads, sockets, signals, files and children."""
import json
import mmap
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time


def serve(connection: socket.socket) -> None:
    with connection, tempfile.NamedTemporaryFile() as file:
        file.write(connection.recv(4096))
        file.flush()
        with mmap.mmap(file.fileno(), 0) as request:
            connection.send(b"%d" % sum(json.loads(request.read())))


signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    for count in range(100):
        client, server = socket.socketpair()
        threading.Thread(target=serve, args=[server]).start()
        with client:
            client.send(json.dumps(list(range(count))).encode())
            print(client.recv(4096))
    subprocess.run(["true"], check=True)
    time.sleep(0.05)
signal.setitimer(signal.ITIMER_REAL, 0)
