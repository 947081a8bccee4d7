"""Stands in for the database of django_shop.py."""

import socketserver
import time

from support import ready


class Connection(socketserver.StreamRequestHandler):
    def handle(self):
        for milliseconds in self.rfile:
            time.sleep(int(milliseconds) / 1000)
            self.wfile.write(b"x")


server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Connection)
ready(port=server.server_address[1])
server.serve_forever()
