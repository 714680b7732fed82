"""`rmbus head`."""

import asyncio
import socket
import ssl
from ipaddress import ip_network
from pathlib import Path

import click
import msgspec
import structlog
import uvloop

from rmbus.access.exposure import risks_of_connecting, risks_of_listening
from rmbus.bus.link import Brokers
from rmbus.cli.calling import Failure, account_option, on_stop_signals, plain_errors
from rmbus.cli.config import existing_file, load_config
from rmbus.cli.logs import configure_logs
from rmbus.cli.options import folder
from rmbus.client.discovery import default_state_dir
from rmbus.config.parse import parse_config
from rmbus.head.service import Head
from rmbus.head.settings import DEFAULT_HTTP_PORT, Settings
from rmbus.journal.frames import JournalError
from rmbus.messages.fields import NodeName
from rmbus.web.exposure import Proxies


def _read_address(_context: click.Context, _option: click.Parameter, text: str) -> tuple[str, int]:
    host, _, port = text.strip().rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
        raise click.BadParameter(f"{text!r} is not HOST:PORT, such as 0.0.0.0:{DEFAULT_HTTP_PORT}")
    return host.strip("[]") or ("0.0.0.0" if ":" in text else "127.0.0.1"), int(port)


def _read_name(_context: click.Context, _option: click.Parameter, name: str) -> str:
    try:
        return str(msgspec.convert(name.strip(), NodeName))
    except (msgspec.ValidationError, UnicodeError):
        raise click.BadParameter("a name has 1 to 253 characters, and no spaces, commas or brackets") from None


def _read_proxies(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Proxies:
    try:
        return [ip_network(each, strict=False) for each in " ".join(texts).replace(",", " ").split()]
    except ValueError as error:
        raise click.BadParameter(f"{error}; give an address such as 127.0.0.1, or 10.0.0.0/24") from None


def _tls_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key:
            raise click.UsageError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # Without a password OpenSSL would prompt for one.
    except OSError as error:
        raise click.UsageError(
            f"--tls-cert and --tls-key must be a PEM certificate and its unencrypted key: {error}"
        ) from None
    return context


@click.command()
@click.option("--config", "config_file", type=existing_file, help="The configuration that a new cluster starts with.")
@account_option
@click.option(
    "--name", default=socket.gethostname, callback=_read_name, help="Unique among heads. Default: the host's."
)
@click.option(
    "--http",
    metavar="HOST:PORT",
    default=f"127.0.0.1:{DEFAULT_HTTP_PORT}",
    show_default=True,
    callback=_read_address,
    help="Where to serve the HTTP API, the metrics and the probes.",
)
@click.option(
    "--tls-cert",
    type=existing_file,
    envvar="RMBUS_TLS_CERT",
    show_envvar=True,
    help="Serve HTTPS with this PEM certificate chain.",
)
@click.option(
    "--tls-key",
    type=existing_file,
    envvar="RMBUS_TLS_KEY",
    show_envvar=True,
    help="The certificate's private key, if it is in a file of its own.",
)
@click.option(
    "--trusted-proxy",
    "proxies",
    metavar="ADDRESS",
    multiple=True,
    envvar="RMBUS_TRUSTED_PROXY",
    show_envvar=True,
    callback=_read_proxies,
    help="The IP address or network of a proxy that serves HTTPS, through which people may sign in to the dashboard.",
)
@click.option("--state-dir", type=folder, help="Where the checkpoint is kept. Default: under ~/.local/state/rmbus.")
def head(
    config_file: Path | None,
    urls: list[str],
    name: str,
    http: tuple[str, int],
    tls_cert: Path | None,
    tls_key: Path | None,
    proxies: Proxies,
    state_dir: Path | None,
) -> None:
    """Run a head. The first becomes the master, and any others are its backups."""
    log_file = configure_logs()
    tls = _tls_context(tls_cert, tls_key)
    config = load_config(config_file) if config_file else parse_config("")
    brokers = Brokers(urls)
    for risk in (*risks_of_listening(http[0], has_tls=bool(tls)), *risks_of_connecting(brokers.addresses)):
        structlog.get_logger().warning(risk.what, mend=risk.mend)
    state_dir = state_dir or default_state_dir("heads", brokers, name)
    config_file = config_file and config_file.absolute()
    settings = Settings(name, brokers, *http, state_dir, config, config_file, tls, proxies)

    async def serve() -> None:
        stopping = asyncio.Event()
        on_stop_signals(stopping.set)
        await Head(settings, log_file.problem).run(stopping)

    try:
        with plain_errors():
            uvloop.run(serve())
    except JournalError as error:
        raise Failure(error) from None
