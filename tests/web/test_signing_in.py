"""Signing in with a broker account, as a browser does it."""

import asyncio
from http.cookies import SimpleCookie

import pytest
import requests

from rmbus.web import logins, sign_ins
from tests.support.brokers import USERS
from tests.support.http import address_of, lone_server

THROUGH_PROXY = {"Host": "hpc.example.org", "X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"}


class Browser:
    def __init__(self, address, **headers):
        self.address, self.headers = address, headers

    def send(self, method, path, body=None, headers=None):
        return requests.request(
            method, self.address + path, json=body, headers=self.headers | (headers or {}), timeout=30
        )

    def sign_in(self, user, password=None):
        response = self.send("POST", "/v1/sign-in", {"user": user, "password": password or USERS[user]})
        if response.ok:
            (self.cookie,) = SimpleCookie(response.headers["Set-Cookie"]).values()
            self.headers |= {
                "Cookie": f"{self.cookie.key}={self.cookie.value}",
                "Rmbus-Proof": response.json()["proof"],
            }
        return response

    def call(self, kind, headers=None, **fields):
        return self.send("POST", "/v1/call", {"type": kind, **fields}, headers)


@pytest.fixture(scope="module")
def head(shared_site):
    head = shared_site.head()
    shared_site.wire().add_nodes("n1")
    return head


def signed_in(address, user):
    browser = Browser(address)
    assert browser.sign_in(user).ok
    return browser


def test_a_sign_in_has_its_users_rights_until_it_ends(head, shared_site):
    job = shared_site.wire("alice").call({"type": "submit", "kind": "reservation"}, "rmbus.apps")["id"]
    alice, bob, ops = (signed_in(address_of(head), user) for user in ("alice", "bob", "ops"))
    assert [each.call("query_heads").json().get("sender_is_admin") for each in (alice, ops)] == [None, True]
    assert [each.call("vary_on", nodes=["n1"]).status_code for each in (alice, ops)] == [403, 200]
    assert [each.call("cancel", id=job).status_code for each in (bob, alice)] == [403, 200]
    assert [each.call("query_history").status_code for each in (Browser(address_of(head)), alice)] == [401, 200]
    assert "a sign-in can't send submit" in alice.call("submit", command=["true"]).json()["message"]

    assert "Max-Age=0" in alice.send("DELETE", "/v1/sign-in").headers["Set-Cookie"]
    refused = alice.call("query_history")
    assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, 'Cookie realm="rmbus"')
    assert USERS["alice"] not in head.log


def test_the_cookie_is_of_no_use_to_scripts_other_sites_or_other_ports(head):
    alice = signed_in(address_of(head), "alice")
    cookie = alice.cookie
    assert (cookie["httponly"], cookie["samesite"], cookie["max-age"], cookie["secure"]) == (
        True,
        "Strict",
        "28800",
        "",
    )
    for headers in ({"Rmbus-Proof": None}, {"Rmbus-Proof": "guess"}, {"Cookie": None}, {"Via": "1.1 proxy"}):
        assert alice.call("query_history", headers).status_code == 401
    for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}):
        assert alice.call("query_history", headers).status_code == 403
        assert alice.send("DELETE", "/v1/sign-in", headers=headers).status_code == 403
        assert Browser(address_of(head), **headers).sign_in("alice").status_code == 403
    assert alice.call("query_history").ok


@pytest.mark.parametrize(
    "headers",
    [
        THROUGH_PROXY,
        {"X-Forwarded-For": "192.0.2.7"},
        {"Host": "hpc.example.org"},
        {"Host": "[no:name"},
        {"Origin": "https://hpc.example.org", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_an_undeclared_proxy_is_not_loopback(head, headers):
    browser = Browser(address_of(head), **headers)
    for response in (browser.send("GET", "/v1/sign-in"), browser.sign_in("alice")):
        assert (response.status_code, "--trusted-proxy" in response.json()["message"]) == (403, True)


def test_a_declared_proxy_must_have_https_and_a_sign_in_is_of_one_head(head, shared_site):
    proxied = shared_site.head("h2", flags=["--trusted-proxy", "10.1.0.0/16, 127.0.0.1"])
    alice = Browser(address_of(proxied), **THROUGH_PROXY)
    assert alice.sign_in("alice").ok
    assert (alice.cookie["secure"], alice.call("query_history").status_code) == (True, 200)
    assert Browser(address_of(head), **alice.headers).call("query_history").status_code == 401
    for scheme in ("http", "https, http", None):
        refused = Browser(address_of(proxied), **THROUGH_PROXY | {"X-Forwarded-Proto": scheme}).sign_in("alice")
        assert "did not send `X-Forwarded-Proto: https`" in refused.json()["message"]
    proxied.stop()


@pytest.mark.parametrize(
    ("body", "status"),
    [({}, 400), ({"user": "alice", "password": 1}, 400), ([], 400), ({"user": "alice", "password": ""}, 401)],
)
def test_a_bad_sign_in_is_refused_with_no_dialog(head, body, status):
    response = Browser(address_of(head)).send("POST", "/v1/sign-in", body)
    assert (response.status_code, response.json()["ok"]) == (status, False)
    assert "Basic" not in response.headers.get("WWW-Authenticate", "")
    assert "Set-Cookie" not in response.headers


async def test_a_sign_in_expires_and_a_users_oldest_makes_way(head, shared_site, monkeypatch):
    monkeypatch.setattr(sign_ins, "MAX_SIGN_INS_OF_USER", 2)
    async with lone_server(shared_site.url) as (_, port):
        browsers = [await asyncio.to_thread(signed_in, f"http://localhost:{port}", "alice") for _ in range(3)]
        monkeypatch.setattr(sign_ins, "LIFE_SECONDS", 0)
        browsers.append(await asyncio.to_thread(signed_in, f"http://localhost:{port}", "bob"))
        answers = [await asyncio.to_thread(each.call, "query_history") for each in browsers]
    assert [each.status_code for each in answers] == [401, 200, 200, 401]


@pytest.mark.long
async def test_a_sign_in_ends_once_the_broker_refuses_its_password(head, shared_site, monkeypatch):
    """A new password leaves connections open, so only their life bounds it. Deleting an account also closes them."""
    assert logins.LIFE_SECONDS <= 300
    async with lone_server(shared_site.url) as (_, port):
        bob = await asyncio.to_thread(signed_in, f"http://localhost:{port}", "bob")
        await asyncio.to_thread(shared_site.broker.control, "change_password", "bob", "another")
        try:
            monkeypatch.setattr(logins, "LIFE_SECONDS", 0)
            first, second = [await asyncio.to_thread(bob.call, "query_history") for _ in range(2)]
        finally:
            shared_site.broker.control("change_password", "bob", USERS["bob"])
    assert (first.status_code, "the broker refused" in first.text) == (401, True)
    assert (second.status_code, "the sign-in has ended" in second.text) == (401, True)


def test_a_proxy_is_an_address(shared_site):
    outcome = shared_site.run("head", "--trusted-proxy", "nginx")
    assert (outcome.returncode, "give an address such as" in outcome.stderr) == (2, True)
