"""The `llamatab` command."""

import argparse
import dataclasses
import shutil
import sys
import webbrowser
from collections.abc import Sequence
from pathlib import Path

from llamatab.errors import LlamatabError, OptionError
from llamatab.formats.sizes import format_size
from llamatab.site import release
from llamatab.site.builder import build_site
from llamatab.site.cache import cache_dir
from llamatab.site.config import SiteConfig, parse_size, read_config
from llamatab.site.headless import script
from llamatab.site.server import SiteServer


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    add = shared.add_argument_group("what the site holds").add_argument
    add(
        "--model",
        dest="models",
        action="append",
        metavar="SOURCE",
        help="bundle a GGUF path, a URL or hf:owner/repo[:quant or file]; repeatable "
        "(default: SmolLM2-360M-Instruct)",
    )
    add(
        "--link",
        dest="links",
        action="append",
        metavar="SOURCE",
        help="offer a model that visitors fetch from where it is; repeatable",
    )
    add("--no-model", action="store_true", help="bundle none: visitors bring their own")
    add("--projector", metavar="SOURCE", help="the first model's mmproj file, for images or audio")
    add(
        "--processor",
        dest="processors",
        action="append",
        type=Path,
        metavar="FILE.py",
        help="a logit processor for new chats; repeatable",
    )
    add(
        "--documents",
        type=Path,
        metavar="DIR",
        help="publish this folder's text for chats to search",
    )
    add("--title", help="the name of the page and of the installed app")
    add("--system", metavar="PROMPT", help="the system prompt of new chats")
    add("--max-file-size", metavar="SIZE", help="split models to fit a host's cap, like 25MiB")
    add("--config", type=Path, metavar="site.toml", help="these and default settings; flags win")

    parser = argparse.ArgumentParser(
        prog="llamatab", description="A language model in a browser tab, scripted in Python."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve", parents=[shared], help="build a site and serve it")
    serve.add_argument("folder", nargs="?", type=Path, help="serve this built site as it is")
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    serve.add_argument("--open", action="store_true", help="open the page in a browser")
    site = commands.add_parser("site", parents=[shared], help="write a site for any static host")
    site.add_argument("--out", type=Path, required=True, metavar="DIR")
    commands.add_parser("run", help="run a script in a headless tab")  # it has its own parser
    return parser


def _config(flags: argparse.Namespace) -> SiteConfig:
    if flags.no_model and flags.models:
        raise OptionError("--no-model contradicts --model. Drop one of them.")
    given = {
        "title": flags.title,
        "system": flags.system,
        "documents": flags.documents,
        "projector": flags.projector,
        "models": () if flags.no_model else flags.models and tuple(flags.models),
        "links": flags.links and tuple(flags.links),
        "processors": flags.processors and tuple(flags.processors),
        "max_file_size": None if flags.max_file_size is None else parse_size(flags.max_file_size),
    }
    config = read_config(flags.config) if flags.config else SiteConfig()
    return dataclasses.replace(config, **{k: v for k, v in given.items() if v is not None})


def _write(config: SiteConfig, out: Path) -> None:
    sizes = [release.size(file) for file in build_site(config, out).values()]
    print(
        f"Wrote {len(sizes)} files to {out}: {format_size(sum(sizes))} in all, "
        f"the largest {format_size(max(sizes))}.\n"
        f"Upload the folder to a static host, or try it with: llamatab serve {out}"
    )


def _serve(config: SiteConfig, flags: argparse.Namespace) -> None:
    if flags.folder and config != SiteConfig():
        raise OptionError(f"{flags.folder} is served as it is. To change it, run `llamatab site`.")
    if flags.folder and not (flags.folder / "site.json").is_file():
        raise OptionError(f"{flags.folder} holds no site. Make one with `llamatab site --out DIR`.")
    # The port comes first, so that its refusal does not follow a long download.
    with SiteServer(flags.folder or Path(), host=flags.host, port=flags.port) as server:
        scratch = cache_dir() / "served" / f"{flags.host.replace(':', '-')}-{server.port}"
        try:
            if not flags.folder:
                build_site(config, scratch, link=True)
                server.root = scratch
            print(f"Serving on {server.origin}/ (Ctrl+C stops it)", flush=True)
            if flags.host not in ("127.0.0.1", "::1", "localhost"):
                print("Other machines need HTTPS in front of this server.", flush=True)
            if flags.open:
                webbrowser.open(f"{server.origin}/")
            server.serve_forever()
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if arguments and arguments[0] == "run":
            return script.main(arguments[1:])
        flags = _parser().parse_args(arguments)
        if flags.command == "site":
            _write(_config(flags), flags.out)
        else:
            _serve(_config(flags), flags)
    except (LlamatabError, OSError) as error:
        print(f"llamatab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
