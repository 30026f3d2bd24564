"""What the commands that read this machine's cards take from their options."""

import os
import socket
from pathlib import Path

from xpulse.settings import Settings


def node_name(settings: Settings) -> str:
    return settings.agent.node or socket.gethostname()


def known_cards_in(data: Path | None) -> Path | None:
    """The folder in which the agent of `data` remembers its cards. That folder itself may be given too."""
    if data is None:
        return None
    from xpulse.agent.identity import agent_folder
    from xpulse.sources.roster import FILE_NAME

    return data if os.access(data / FILE_NAME, os.F_OK) else agent_folder(data)
