"""What the commands that read this machine's cards take from the settings."""

import socket

from xpulse.settings import Settings


def node_name(settings: Settings) -> str:
    return settings.agent.node or socket.gethostname()
