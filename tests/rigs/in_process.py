"""A real node in the test's own process, with the test as its one adapter."""

import asyncio

import msgspec

import antline.node.door  # noqa: F401  (publishes the operations)
from antline.node.connection import Connection
from antline.node.dispatch import Call, dispatch
from antline.node.node import Node


class InProcess:
    def __init__(self, home, hear=lambda event: None):
        self.node = Node(home)
        self.connection = Connection(lambda event: hear(msgspec.to_builtins(event)), asyncio.Future)
        self.node.sessions.connections.add(self.connection)

    async def call(self, op, **arguments):
        return msgspec.to_builtins(await dispatch(Call(self.node, self.connection), op, arguments))
