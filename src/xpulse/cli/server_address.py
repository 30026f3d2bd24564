"""The value of `--server`."""

from xpulse.agent.connection import ServerAddress


def server_address(typed: str, token: str = "") -> ServerAddress:
    """`head:8050` means `http://head:8050`. Raises XpulseError for what is no address."""
    return ServerAddress(typed if "://" in typed else f"http://{typed}", token)
