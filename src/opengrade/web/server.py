"""Serves a handler of API Gateway events over HTTP."""

import ipaddress
import logging
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2

from opengrade.core.encoding import Json
from opengrade.core.errors import InputError
from opengrade.core.ports import MAX_UPLOAD_BYTES
from opengrade.web.dashboard.responses import problem_page
from opengrade.web.routing import error_response, response_to

# What fits Lambda's 6 MB event once it is base64-encoded, so both hosts take the same requests.
MAX_REQUEST_BYTES = 4_500_000
THREADS = 16

Handler = Callable[[Json], Json]
Receiver = Callable[[str, Iterable[bytes]], None]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def wsgi_app(
    handler: Handler, *, receive_upload: Receiver | None = None, loopback_only: bool = False
) -> WSGIApplication:
    """`loopback_only` guards a server without tokens from the web pages in its user's browser."""

    def answer(environ: WSGIEnvironment) -> Json:
        if loopback_only and not _from_this_machine(environ):
            return _plain(error_response(403, "forbidden", "the Host or Origin is not this server"))
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        if receive_upload and method == "PUT" and path.startswith("/upload/"):
            try:
                chunks = iter(partial(environ["wsgi.input"].read, 1 << 20), b"")
                receive_upload(path, chunks)
            except Exception as problem:
                return _plain(response_to(problem))
            return {"statusCode": 204}
        body = environ["wsgi.input"].read(MAX_REQUEST_BYTES + 1)
        if len(body) > MAX_REQUEST_BYTES:
            why = f"a request holds at most {MAX_REQUEST_BYTES:,} bytes; send a file as an upload"
            if "text/html" in environ.get("HTTP_ACCEPT", ""):
                why = "a form holds a file of up to 4 MB. With JavaScript on, it takes larger ones"
                event = APIGatewayProxyEventV2(_event(environ, b""))
                return _plain(problem_page(event, error_response(413, "too_large", why)))
            return _plain(error_response(413, "too_large", why))
        return handler(_event(environ, body))

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = answer(environ)
        status, text = HTTPStatus(response["statusCode"]), response.get("body") or ""
        headers = [*response.get("headers", {}).items()]
        headers += [("Set-Cookie", cookie) for cookie in response.get("cookies", ())]
        start_response(f"{status.value} {status.phrase}", headers)
        return [b64decode(text) if response.get("isBase64Encoded") else text.encode()]

    return application


def listen(handler: Handler, host: str, port: int, **options: Any) -> Any:
    """A bound waitress server: `effective_port` is its port, `run()` serves, `close()` stops."""
    from waitress.server import create_server

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        return create_server(
            wsgi_app(handler, **options),
            host="127.0.0.1" if host == "localhost" else host,
            port=port,
            threads=THREADS,
            max_request_body_size=MAX_UPLOAD_BYTES,
            ident="opengrade",
            asyncore_use_poll=True,  # `select` fails once the process has 1,024 open files.
        )
    except (OSError, ValueError) as problem:
        raise InputError(f"cannot listen on {host}:{port}: {problem}") from None


def _from_this_machine(environ: WSGIEnvironment) -> bool:
    host, origin = environ.get("HTTP_HOST", ""), environ.get("HTTP_ORIGIN")
    try:
        return is_loopback(urlsplit(f"//{host}").hostname) and origin in (None, f"http://{host}")
    except ValueError:
        return False


def _plain(response: Any) -> Json:
    return {"statusCode": response.status_code, "headers": response.headers, "body": response.body}


def _event(environ: WSGIEnvironment, body: bytes) -> Json:
    headers = {
        name.removeprefix("HTTP_").replace("_", "-").lower(): value
        for name, value in environ.items()
        if name.startswith("HTTP_") or name in ("CONTENT_TYPE", "CONTENT_LENGTH")
    }
    cookies = [each.strip() for each in headers.pop("cookie", "").split(";") if each.strip()]
    path, query = quote(environ["PATH_INFO"].encode("latin-1")), environ.get("QUERY_STRING", "")
    parameters: dict[str, str] = {}
    for name, value in parse_qsl(query, keep_blank_values=True):
        parameters[name] = f"{parameters[name]},{value}" if name in parameters else value
    return {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": query,
        "cookies": cookies,
        "headers": headers,
        "queryStringParameters": parameters,
        "requestContext": {
            "stage": "$default",
            "requestId": "local",
            "domainName": headers.get("host", ""),
            "http": {
                "method": environ["REQUEST_METHOD"],
                "path": path,
                "sourceIp": environ.get("REMOTE_ADDR", ""),
            },
        },
        "body": b64encode(body).decode(),
        "isBase64Encoded": True,
    }
