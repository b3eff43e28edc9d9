"""Answers each observation with a chunk. It keeps nothing between requests."""

import secrets
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from websockets import CloseCode, ConnectionClosed, Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from embodied.serving import wire
from embodied.spec import InputError
from embodied.spec.observations import TASK
from policies.policy import Policy


def listen(policy: Policy, host: str, port: int, authorization: str | None) -> Server:
    description = {
        "interface": policy.interface.model_dump(mode="json"),
        "history": policy.config.history,
        "steps": policy.config.execute,
        "reads_words": policy.reads_words,
    }
    thinking = threading.Lock()

    def admit(client: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return client.respond(HTTPStatus.OK, "OK\n")
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if authorization and not secrets.compare_digest(given, authorization.encode()):
            return client.respond(HTTPStatus.UNAUTHORIZED, "The secret is wrong.\n")
        return None

    def talk(client: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            client.send(wire.pack(description))
            try:
                for content in client:
                    with thinking:
                        answer = _answer(policy, wire.unpack(content))
                    client.send(wire.pack(answer))
            except (InputError, ValueError, TypeError) as error:
                client.send(str(error))  # to openpi's client, text is an error
                client.close(CloseCode.INVALID_DATA)

    return serve(
        talk,
        host,
        port,
        origins=[None],  # a web page could reach loopback too
        process_request=admit,
        compression=None,
        max_size=wire.MAX_BYTES,
    )


def _answer(policy: Policy, request: dict[str, Any]) -> dict[str, Any]:
    began, earlier = time.perf_counter(), request.pop(wire.HISTORY, [])
    actions = policy.decide([*map(_renamed, earlier), _renamed(request)])
    return {"actions": actions, "server_timing": {"infer_ms": 1e3 * (time.perf_counter() - began)}}


def _renamed(observation: dict[str, Any]) -> dict[str, Any]:
    """openpi writes slashes where LeRobot has dots."""
    named = {str(key).replace("/", "."): value for key, value in dict(observation).items()}
    return {TASK if key == wire.PROMPT else key: value for key, value in named.items()}
