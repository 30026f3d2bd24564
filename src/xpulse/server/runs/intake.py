"""Stores the pieces that agents send, each byte of a file once. On the committing thread, it judges nothing."""

from typing import Any

from sqlalchemy import Connection, insert, select, update

from xpulse.formats import run_output
from xpulse.formats.container_log import Passage, unwrap
from xpulse.formats.log_piece import LogPiece
from xpulse.formats.text import decode
from xpulse.model.clock import now_ms
from xpulse.server.hub import Delivery
from xpulse.server.runs.record import RunWriter, derived_id, pack, unpack
from xpulse.store.records.runs import log_parts, log_pieces, logs
from xpulse.store.records.sharing import take_turn

_HEAD_BYTES = 1024
_MOST_WRITERS = 4096


def take_piece(delivery: Delivery, piece: LogPiece) -> None:
    connection = delivery.connection
    scope = "" if piece.is_shared else delivery.node.key
    if piece.is_shared:  # nodes of other servers may be sending the same bytes
        take_turn(connection, "shared logs")
    part_id = derived_id(scope, piece.part)
    if not (piece.data or piece.writers or _is_open(connection, part_id)):
        return  # an agent that starts tells again of every end that it knows
    log_id, content = _unseen(connection, piece, part_id, derived_id(scope, piece.log))
    if not (content or piece.writers or piece.is_last):
        return
    stored = connection.execute(select(logs).where(logs.c.id == log_id)).mappings().first()
    log = dict(stored) if stored else _new_log(connection, log_id, delivery, piece)
    passages = _passages(piece, content)
    text = "".join(passage.text for passage in passages)
    row = {"log": log_id, "number": log["pieces"] + 1, "first_line": log["lines"] + 1, "size": len(content)}
    connection.execute(insert(log_pieces), {**row, "time_ms": piece.modified_ms, "passages": pack(passages)})
    changes: dict[str, Any] = {
        "heard_ms": now_ms(),
        "pieces": row["number"],
        "lines": log["lines"] + text.count("\n"),
        "stored_bytes": log["stored_bytes"] + len(content),
        "skipped_bytes": log["skipped_bytes"] + (piece.skipped_bytes if content else 0),
        "command": log["command"] or (None if log["lines"] else run_output.command_in(text)) or piece.command,
        "exit_status": run_output.status_in(text) if text else log["exit_status"],
    }
    changes["is_over"] = piece.is_last or changes["exit_status"] is not None
    if piece.writers:
        changes["writers"] = _with_writers(log["writers"], delivery.node.key, piece)
    connection.execute(update(logs).where(logs.c.id == log_id), changes)


def writers_in(stored: bytes | None) -> list[RunWriter]:
    return (unpack(stored, list[RunWriter]) if stored else None) or []


def _is_open(connection: Connection, part_id: str) -> bool:
    is_over = select(logs.c.is_over).where(logs.c.id == log_parts.c.log, log_parts.c.id == part_id)
    return connection.scalar(is_over) is False


def _unseen(connection: Connection, piece: LogPiece, part_id: str, log_id: str) -> tuple[str, bytes]:
    """The log that the piece's file belongs to, and what the piece adds to that file."""
    content = piece.content()
    end, head = piece.offset + len(content), b"" if piece.offset else content[:_HEAD_BYTES]
    part = connection.execute(select(log_parts).where(log_parts.c.id == part_id)).first()
    if part is None:
        connection.execute(insert(log_parts), {"id": part_id, "log": log_id, "position": end, "head": head})
        return log_id, content
    # An agent that has lost its own notes cannot know that the file has been overwritten since.
    is_same_file = head.startswith(part.head) or part.head.startswith(head)
    position = part.position if is_same_file else 0
    if end > position:
        connection.execute(
            update(log_parts).where(log_parts.c.id == part_id), {"position": end, "head": head or part.head}
        )
    return part.log, content[max(0, position - piece.offset) :]


def _new_log(connection: Connection, log_id: str, delivery: Delivery, piece: LogPiece) -> dict[str, Any]:
    log = {
        "id": log_id,
        "node": delivery.node.key,
        "path": piece.path.replace("\0", ""),
        "first_ms": piece.modified_ms,
        "heard_ms": now_ms(),
        "is_over": False,
        "launch": 1,
        **dict.fromkeys(("command", "writers", "exit_status")),
        **dict.fromkeys(("pieces", "lines", "stored_bytes", "skipped_bytes", "judged", "saved"), 0),
    }
    connection.execute(insert(logs), log)
    return log


def _passages(piece: LogPiece, content: bytes) -> list[Passage]:
    if not content:
        return []
    if (unwrapped := unwrap(content)) is not None:
        return unwrapped
    text = decode(content) if piece.encoding == "bytes" else content.decode(piece.encoding, "replace")
    # By path, so that a line which a rotation cut in two is joined again.
    stream = derived_id(piece.path)[:4]
    return [Passage(stream, piece.modified_ms if piece.is_fresh else None, text.removeprefix("\ufeff"))]


def _with_writers(stored: bytes | None, node: str, piece: LogPiece) -> bytes:
    added = (RunWriter(node, one.pid, one.started_ms, one.slots) for one in piece.writers)
    merged = {(one.node, one.pid, one.started_ms): one for one in (*writers_in(stored), *added)}
    return pack(list(merged.values())[-_MOST_WRITERS:])
