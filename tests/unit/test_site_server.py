"""The server behind `llamatab serve`."""

import http.client

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamatab.errors import LlamatabError
from llamatab.site.server import SiteServer, requested_range

BODY = bytes(range(100))


@pytest.fixture
def get(tmp_path, serve):
    root = tmp_path / "site"
    (root / "a folder").mkdir(parents=True)
    (root / "a folder/index.html").write_text("inner")
    (root / "engine.wasm").write_bytes(BODY)
    (root / "empty").touch()
    (tmp_path / "beside.txt").write_text("not part of the site")
    (root / "link.txt").symlink_to(tmp_path / "beside.txt")
    connection = http.client.HTTPConnection("127.0.0.1", serve(root).port, timeout=5)

    def request(path, method="GET", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, headers=named)
        response = connection.getresponse()
        return response.status, response.headers, response.read()

    yield request
    connection.close()


def test_files_come_with_their_type_and_isolation(get):
    status, headers, body = get("/engine.wasm?any=query")
    assert (status, body, headers["Content-Type"]) == (200, BODY, "application/wasm")
    assert headers["Cross-Origin-Opener-Policy"] == "same-origin"
    assert headers["Cross-Origin-Embedder-Policy"] == "require-corp"
    assert get("/engine.wasm", "HEAD")[1]["Content-Length"] == "100"
    assert get("/engine.wasm", If_None_Match=headers["ETag"])[0] == 304
    assert get("/empty")[::2] == (200, b"")


def test_a_folder_gives_its_page_and_no_listing(get):
    assert get("/a%20folder")[1]["Location"] == "./a%20folder/"
    assert get("/a%20folder/")[2] == b"inner"
    assert get("/")[0] == 404


@pytest.mark.parametrize(
    ("asked", "status", "span", "body"),
    [
        ("bytes=10-19", 206, "bytes 10-19/100", BODY[10:20]),
        ("bytes=90-", 206, "bytes 90-99/100", BODY[90:]),
        ("bytes=90-500", 206, "bytes 90-99/100", BODY[90:]),
        ("bytes=-5", 206, "bytes 95-99/100", BODY[95:]),
        ("bytes=100-", 416, "bytes */100", b""),
        ("bytes=-0", 416, "bytes */100", b""),
        ("bytes=9-2", 200, None, BODY),
        ("bytes=0-1,5-6", 200, None, BODY),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ranges(get, asked, status, span, body):
    answer, headers, content = get("/engine.wasm", Range=asked)
    assert (answer, headers["Content-Range"], content) == (status, span, body)


def test_a_range_of_a_changed_file_is_the_whole_file(get):
    assert get("/engine.wasm", Range="bytes=5-", If_Range='"older"')[::2] == (200, BODY)


@settings(derandomize=True, database=None, deadline=None)
@given(st.from_regex(r"bytes=\d{0,3}-\d{0,3}", fullmatch=True) | st.text(), st.integers(0, 500))
def test_a_range_never_leaves_the_file(header, size):
    assert set(requested_range(header, size) or ()) <= set(range(size))


@pytest.mark.parametrize(
    "path", ["/../beside.txt", "/%2e%2e/beside.txt", "/..%2fbeside.txt", "/link.txt", "/%00"]
)
def test_nothing_outside_the_site_is_served(get, path):
    assert get(path)[::2] == (404, b"")


def test_it_binds_loopback_and_explains_a_port_in_use(tmp_path):
    with SiteServer(tmp_path) as first:
        assert first.server_address[0] == "127.0.0.1"
        with pytest.raises(LlamatabError, match=f"Port {first.port} is in use.*--port"):
            SiteServer(tmp_path, port=first.port)
    with pytest.raises(LlamatabError, match="port 70000"):
        SiteServer(tmp_path, port=70_000)
