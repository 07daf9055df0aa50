"""Every setting. Each is an environment variable: `max_rows` is COVEY_MAX_ROWS."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import ByteSize, Field, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

_NAMED_KEY = re.compile(r"([\w.@-]+):([!-~]+)", re.ASCII)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="COVEY_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    redis_url: SecretStr | None = None
    data_dir: Path = user_data_path("covey")
    log_format: Literal["text", "json"] | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    api_keys: SecretStr | None = None
    allowed_hosts: str = ""
    allow_keyless: bool = False

    workers: int = Field(1, ge=0)
    quick_workers: int = Field(1, ge=0)
    quick_seconds: float = Field(0.5, ge=0)
    threads: PositiveInt | None = None
    worker_memory_bytes: ByteSize | None = None
    warm_up: bool = True

    max_body_bytes: ByteSize = ByteSize(2 << 30)
    max_json_bytes: ByteSize = ByteSize(256 << 20)
    max_unpacked_bytes: ByteSize = ByteSize(4 << 30)
    max_rows: PositiveInt = 50_000_000
    max_columns: PositiveInt = 20_000
    max_depth: PositiveInt = 8
    max_k: PositiveInt = 100_000
    max_queued: PositiveInt = 10_000
    max_queued_per_key: PositiveInt | None = None
    max_stored_bytes: ByteSize | None = None
    max_stored_bytes_per_key: ByteSize | None = None
    model_cache_bytes: ByteSize = ByteSize(512 << 20)

    @field_validator("api_keys")
    @classmethod
    def _check_keys(cls, keys: SecretStr | None) -> SecretStr | None:
        _owners_by_key(keys)
        return keys

    @property
    def owners_by_key(self) -> dict[str, str]:
        return _owners_by_key(self.api_keys)


def _owners_by_key(keys: SecretStr | None) -> dict[str, str]:
    owners: dict[str, str] = {}
    for position, entry in enumerate(keys.get_secret_value().split(",") if keys else [], 1):
        match = _NAMED_KEY.fullmatch(entry.strip())
        if not match:
            raise ValueError(f"entry {position} is not name:key, such as reports:9f2c41d07be3a658")
        if owners.setdefault(match[2], match[1]) != match[1]:
            raise ValueError(f"entry {position} gives another name's key")
    return owners


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
