"""Where data is kept, and for how long."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

Amount = Annotated[float, Meta(gt=0, le=1_000_000)]


@dataclass(frozen=True)
class StorageSettings:
    raw_hours: Amount = 24
    five_minute_days: Amount = 7
    hourly_days: Amount = 90
    archive: str = ""
    records_days: Amount = 90
    logs_days: Amount = 30
    profiles_days: Amount = 30
    cap_gib: Amount = 10
    incidents_cap_gib: Amount = 2
    samples: str = ""
    samples_read: str = ""
    samples_token: str = ""
    records: str = ""
    artefacts: str = ""
    settle_s: Annotated[float, Meta(ge=0, le=3600)] = 90
    waiting_gib: Amount = 10
