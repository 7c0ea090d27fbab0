"""What was run: the command with its secrets masked, and the state of its git tree."""

import re
import subprocess
from collections.abc import Iterable
from typing import Any

_MASK = "***"
_GIT_TIMEOUT = 30  # seconds

# "token" is a secret in `--hf-token`, but not in `--max-tokens` or `--tokenizer`.
_SECRET_NAME = r"(?:token|key|secret|pass(?:word|wd|phrase)|pwd|credentials?|auth(?:orization)?)"
_SECRET_OPTION = re.compile(rf"-[\w.-]*{_SECRET_NAME}|[\w.]+[._]{_SECRET_NAME}", re.IGNORECASE)
_SECRET_SETTING = re.compile(rf"\A([\w.+-]*{_SECRET_NAME}=).+", re.IGNORECASE | re.DOTALL)
_SECRETS_WITHIN = (  # each keeps its first group
    re.compile(r"(://)[^/\s]+(?=@)"),
    re.compile(r"(\bbearer )\S+", re.IGNORECASE),
    re.compile(
        rf"""((?:{_SECRET_NAME}|sig|signature)["']?\s*[=:]\s*)(?:"[^"]*"|'[^']*'|[^\s&,;}})]+)""",
        re.IGNORECASE,
    ),
    re.compile(r"()\b(?:hf_[^\W_]{20}|gh[pousr]_\w{20}|sk-[\w-]{20}|A[KS]IA[A-Z0-9]{16})[\w-]*"),
)


def masked(command: Iterable[str]) -> list[str]:
    arguments, follows_secret_option = [], False
    for argument in command:
        text = _SECRET_SETTING.sub(rf"\1{_MASK}", argument)
        for secret in _SECRETS_WITHIN:
            text = secret.sub(rf"\1{_MASK}", text)
        is_secret = follows_secret_option and not argument.startswith("--")
        arguments.append(_MASK if is_secret else text.encode(errors="backslashreplace").decode())
        follows_secret_option = _SECRET_OPTION.fullmatch(argument) is not None
    return arguments


def git_state() -> dict[str, Any]:
    """The fields `commit` and `clean`; none if the working directory is in no git repository."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    commit = re.search(rb"^# branch\.oid ([0-9a-f]+)$", done.stdout, re.MULTILINE)
    if commit is None:
        return {}
    is_clean = all(line.startswith(b"#") for line in done.stdout.splitlines())
    return {"commit": commit[1].decode(), "clean": is_clean}
