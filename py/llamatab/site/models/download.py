"""Downloads on the host. huggingface_hub resumes, follows redirects and waits out rate limits."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, RepoFile, get_token, hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import http_get

from llamatab.errors import ModelError
from llamatab.formats.gguf.header import check_magic
from llamatab.store.hub_files import Reference, is_gguf


def listing(endpoint: str, reference: Reference) -> tuple[dict[str, int], dict[str, str | None]]:
    """The sizes of a repository's files, and their SHA-256 sums where the hub gives them."""
    with _explained(reference.repo):
        tree = HfApi(endpoint).list_repo_tree(
            reference.repo, recursive=True, revision=reference.revision
        )
        files = [entry for entry in tree if isinstance(entry, RepoFile)]
    return {f.path: f.size for f in files}, {f.path: f.lfs.sha256 if f.lfs else None for f in files}


def license_of(endpoint: str, reference: Reference) -> str | None:
    with _explained(reference.repo):
        tags = HfApi(endpoint).model_info(reference.repo).tags or []
    return next((tag.partition(":")[2] for tag in tags if tag.startswith("license:")), None)


def from_hub(endpoint: str, file: Reference, path: Path, sha256: str | None) -> None:
    what = f"{file.choice} of {file.repo}"
    with _scratch(path) as folder, _explained(what):
        draft = hf_hub_download(
            file.repo, file.choice, revision=file.revision, local_dir=folder, endpoint=endpoint
        )
        _accept(Path(draft), path, what, sha256)


def from_url(endpoint: str, url: str, path: Path) -> None:
    what = url.partition("?")[0]  # the query may hold a signature
    token = get_token() if url.startswith(f"{endpoint}/") else None
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with _scratch(path) as folder, _explained(what):
        with (folder / path.name).open("wb") as file:
            http_get(url, file, headers=headers, displayed_filename=path.name)
        _accept(folder / path.name, path, what, None)


@contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    """A folder beside `path`, so that the file appears whole and checked, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".part", dir=path.parent) as folder:
        yield Path(folder)


def _accept(draft: Path, path: Path, what: str, sha256: str | None) -> None:
    with draft.open("rb") as file:
        if is_gguf(path.name):
            check_magic(what, file.read(64))
        file.seek(0)
        if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            raise ModelError(f"{what} arrived damaged: its SHA-256 is wrong. Try again.")
    draft.replace(path)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except HfHubHTTPError as error:
        status = error.response.status_code
        remedy = "Try again later" if status == 429 or status >= 500 else "Check the name"
        remedy += ", and set HF_TOKEN for a gated or private model" if status in (401, 403) else ""
        raise ModelError(f"The server answered {status} for {what}. {remedy}.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise ModelError(
            f"Cannot fetch {what}: {str(error).rstrip('.')}. Check the address and the network."
        ) from None
