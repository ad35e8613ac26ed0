"""The Hugging Face hub: its cache first, then a download, and its failures in plain words."""

import errno
import sys
from contextlib import suppress
from pathlib import Path

lazy from huggingface_hub import (
    _CACHED_NO_EXIST,
    constants,
    errors,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
lazy from huggingface_hub.errors import HFValidationError

from nextword.errors import NextwordError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LONGEST_WAIT = 24 * 3600  # seconds; the hub's HTTP client overflows on a timeout that was set to mean "never"


class UnreachableError(NextwordError):
    """The hub gave no answer."""


def snapshot(repository: str, revision: str | None) -> Path | None:
    """The cache folder of one commit, with config.json in it. None if there is no such repository."""
    if revision is not None and not revision.strip():
        raise NextwordError("The revision is empty. Name a branch, a tag or a commit, or leave it out.")
    try:
        cached = _cached(repository, "config.json", revision)
        if revision is None and isinstance(cached, str):
            return Path(cached).parent
        config = _download(repository, "config.json", revision or "main")
    except HFValidationError, _NoRepositoryError:
        return None
    except UnreachableError:
        if not isinstance(cached, str):
            raise
        return Path(cached).parent
    if config is None:
        raise NextwordError(f"{repository} has no config.json. Name a model in the Hugging Face layout.")
    return config.parent


def fetch(repository: str, name: str, commit: str) -> Path | None:
    """One file of a commit. None if the commit lacks it, which the cache remembers."""
    return None if _cached(repository, name, commit) is _CACHED_NO_EXIST else _download(repository, name, commit)


def _cached(repository: str, name: str, revision: str | None) -> object:
    try:
        return try_to_load_from_cache(repository, name, revision=revision)
    except (OSError, UnicodeError) as error:
        raise NextwordError(
            f"The record of {repository} in {constants.HF_HUB_CACHE} is damaged or unreadable ({error}). "
            "Delete its folder there, or set HF_HOME to another cache."
        ) from error


class _NoRepositoryError(NextwordError):
    """The hub answers alike for a repository that is missing and one that is private."""


def _download(repository: str, name: str, revision: str) -> Path | None:
    patience = constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _LONGEST_WAIT)
    try:
        # With no network this fails at once, where `hf_hub_download` would retry for half a minute.
        # A file that is missing goes on to `hf_hub_download`, which records that in the cache.
        with suppress(errors.RemoteEntryNotFoundError):
            size = get_hf_file_metadata(hf_hub_url(repository, name, revision=revision), timeout=patience).size or 0
            if size >= 1e6:  # the hub draws its progress bar only in a terminal
                print(f"Downloading {name} of {repository} ({size / 1e6:,.0f} MB) ...", file=sys.stderr, flush=True)
        return Path(hf_hub_download(repository, name, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.GatedRepoError as error:
        raise NextwordError(
            f"{repository} is gated. Accept its terms on its Hugging Face page, then run `hf auth login`."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise _NoRepositoryError(f"{repository} is gone or private. If it is private, run `hf auth login`.") from error
    except errors.RevisionNotFoundError as error:
        raise NextwordError(
            f"{repository} has no revision {revision!r}. Name one of its branches, tags or commits."
        ) from error
    except errors.OfflineModeIsEnabled as error:
        raise UnreachableError(
            f"{name} of {repository} is not in the cache, and offline mode is on. "
            "Unset HF_HUB_OFFLINE, or name a local folder."
        ) from error
    except errors.HfHubHTTPError as error:
        if error.response.status_code == 404:  # a mirror may not say what is missing
            if name == "config.json":
                raise _NoRepositoryError from error
            return None
        raise UnreachableError(
            f"The Hugging Face hub answered HTTP {error.response.status_code} for {name} of {repository}. "
            "Check the name and your login (`hf auth login`), or try again later."
        ) from error
    except Exception as error:  # which HTTP library raises here depends on the version of huggingface_hub
        if isinstance(error, OSError) and (error.filename or error.errno in _NO_ROOM):  # a failed write names no file
            raise NextwordError(
                f"Cannot write {error.filename or name}: {error.strerror}. Set HF_HOME to a writable folder with room."
            ) from error
        raise UnreachableError(
            f"{name} of {repository} is not in the cache, and downloading it failed ({_first_line(error)}). "
            "Check the network, or name a local folder."
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
