"""`embodied serve`, against openpi's own client and ours."""

import made
import numpy as np
import pytest
from commands import refusal
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from rig.lab import Lab
from websockets import InvalidStatus
from websockets.sync.client import connect

from embodied.serving.client import RemotePilot
from embodied.serving.wire import SECRET
from embodied.spec import STATE, InputError
from policies.saving import save_policy

BEFORE, NOW = np.float32([[1, 2, 3], [1.1, 2, 2.9]])


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, policy = tmp_path_factory.mktemp("served"), made.policy(history=2, temperature=0.0)
    save_policy(policy, folder)
    with Lab(folder) as lab:
        prelude = f"import os; os.environ['{SECRET}'] = 'sesame'"
        address = lab.embodied("serve", folder, "--port", 0, prelude=prelude).expect("ws://.*")[0]
        yield policy, address


@pytest.fixture(autouse=True)
def without_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_both_clients_get_the_policys_own_actions(served, monkeypatch):
    policy, address = served
    expected = policy.plan({STATE: np.array([[BEFORE, NOW]])})[0]
    theirs = WebsocketClientPolicy(address, api_key="sesame")
    request = {"observation/state": NOW, "history": [{"state": BEFORE}], "prompt": "Go."}
    assert theirs.infer(request)["actions"] == pytest.approx(expected, abs=1e-5)
    assert theirs.get_server_metadata()["steps"] == len(expected)

    monkeypatch.setenv(SECRET, "sesame")
    ours = RemotePilot(address)
    assert ours.interface == policy.interface
    with pytest.raises(InputError, match="holds a NaN"):
        ours.plan([{STATE: BEFORE}, {STATE: NOW * np.nan}])
    assert ours.plan([{STATE: BEFORE}, {STATE: NOW}]) == pytest.approx(expected, abs=1e-5)
    ours.close()


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"state": NOW}, "history of 2 observations, but was given 1"),
        ({"state": NOW[:2], "history": [{"state": NOW}]}, r"takes observation.state \(3,\)"),
        (
            {"state": {b"__ndarray__": 1, b"data": bytes(8), b"dtype": "|O", b"shape": [1]}},
            "msgpack",
        ),
        ([1, 2], "must be a dictionary"),
    ],
)
def test_a_bad_request_is_answered_with_its_cause(served, request_, message):
    with pytest.raises(RuntimeError, match=message):
        WebsocketClientPolicy(served[1], api_key="sesame").infer(request_)


def test_a_wrong_secret_a_web_page_and_an_open_address_are_refused(served, monkeypatch):
    monkeypatch.setenv(SECRET, "barley")
    with pytest.raises(InputError, match=f"{SECRET} is not the server's"):
        RemotePilot(served[1])
    key = {"Authorization": "Api-Key sesame"}
    with (
        pytest.raises(InvalidStatus, match="403"),
        connect(served[1], origin="null", additional_headers=key),
    ):
        pass
    monkeypatch.delenv(SECRET)
    assert f"set {SECRET}" in refusal("serve", "nothing", "--host", "0.0.0.0")
