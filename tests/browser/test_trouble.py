"""Broken streams, odd names, and clusters that are empty or huge."""

import json
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.browser.clusters import CONFIG, add_nodes, fill_large, later, submit, work
from tests.browser.driving import SCREENSHOTS, card, go, rows, sign_in
from tests.support.brokers import frozen

LIVE = "Waiting and running"
MARKUP = "<img/src=x/onerror=alert(1)>"
OVERFLOWING = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.outerHTML.slice(0, 80))"


def test_an_idle_cluster_has_short_bars_and_n1_is_not_n10(site, visit):
    page, wire = visit(site.head(config=CONFIG)), site.wire()
    expect(card(page, LIVE)).to_contain_text("Nothing waits or runs.")
    add_nodes(wire, [f"n{number}" for number in range(1, 11)])
    wire.report(work("small", "alice", 1, 64, nodes=["n1"]), work("other", "bob", 1, nodes=["n10"]))
    meter = rows(page, "Shares", "alice").locator(".meter")
    expect(meter.locator("i")).to_have_attribute("style", re.compile("width: 5%"))
    assert meter.locator("i").bounding_box()["width"] == pytest.approx(meter.bounding_box()["width"] / 20, abs=1)
    page.get_by_label("Filter").fill("n1")
    expect(page.locator(".tile")).to_have_text(["n1"])
    expect(rows(page, LIVE).locator("td.lead")).to_have_text(["small"])
    wire.report()
    expect(card(page, "Jobs")).to_contain_text("0 allocations")


@pytest.mark.parametrize("name", [MARKUP, "w" * 200, "__proto__", "a?b#c%2F&d=é"], ids=["markup", "long", "js", "url"])
def test_any_name_stays_text_and_fits(site, visit, name):
    page, wire = visit(site.head(config=CONFIG)), site.wire()
    add_nodes(wire, [name])
    wire.report(work(name, name, 2), work("refused", "constructor", 1, **{"class": name}), orchestrator=name)
    job = submit(wire, name, name, time_limit=600, tags=[name])
    wire.ask("add_window", nodes=[name], start=later(hours=1), duration=3600, reason=name)
    wire.ask("vary_off", nodes=[name], reason=name, deadline="1h")
    sign_in(page, "ops")
    rows(page, "Out of use").get_by_role("link").click()
    expect(page).to_have_title(f"{name} · rmbus")
    word = quote(name, safe="")
    for place in (
        "",
        "timeline",
        "nodes",
        f"nodes/{word}",
        f"users/{word}",
        f"jobs/{job}",
        f"jobs/{word}?owner={word}",
    ):
        go(page, place)
        expect(page.locator("main")).to_contain_text(name)
        for width in (1280, 1100, 800, 320):
            page.set_viewport_size({"width": width, "height": 900})
            page.wait_for_timeout(250)
            assert page.locator("html, .bar, .card").evaluate_all(OVERFLOWING) == [], (place, width)
        assert page.locator("main img").count() == 0


def test_it_says_when_it_is_out_of_date_and_recovers_by_itself(site, visit):
    head = site.head()
    page = visit(head)
    status = page.get_by_role("status")
    with frozen(site.broker.process):
        expect(status).to_have_text("Out of date")
        page.screenshot(path=SCREENSHOTS / "stale.png")
    expect(status).to_have_text("Live")

    head.stop()
    expect(page.get_by_role("banner")).to_contain_text("does not answer. This is the cluster as it was at")
    head.start().wait_until_ready()
    add_nodes(site.wire(), ["late"])
    expect(page.locator(".tile")).to_have_text(["late"])
    expect(status).to_have_text("Live")
    expect(card(page, "Events").get_by_text("h1 started")).to_have_count(2)


@pytest.mark.parametrize(
    ("stream", "status", "cause"),
    [("system", "No events", "The stream of events is broken"), ("state", "Out of date", "stream of states is broken")],
)
def test_it_says_when_one_stream_alone_is_cut(site, visit, stream, status, cause):
    sockets, is_cut = [], False

    def connect(socket):
        if not is_cut:
            sockets.append(socket.connect_to_server())

    page = visit(site.head(), prepare=lambda page: page.route_web_socket(f"**/v1/{stream}", connect))
    is_cut = True
    sockets[-1].close()
    expect(page.get_by_role("status")).to_have_text(status)
    expect(page.get_by_role("banner")).to_contain_text(cause)
    site.wire("ops").ask("vary_on", nodes=["meanwhile"])
    is_cut = False
    expect(page.get_by_role("status")).to_have_text("Live", timeout=60_000)
    expect(card(page, "Events")).to_contain_text("meanwhile")


def test_it_says_when_the_head_itself_cannot_read_the_events(site, visit):
    page, control = visit(site.head(user="ops")), site.broker.control
    control("set_permissions", "ops", ".*", ".*", r"^(?!rmbus\.system$)")
    try:
        expect(page.get_by_role("status")).to_have_text("No events", timeout=60_000)
        expect(card(page, "Events")).to_contain_text("Events are not arriving")
    finally:
        control("set_permissions", "ops", ".*", ".*", ".*")
    expect(page.get_by_role("status")).to_have_text("Live")


def test_it_mends_a_gap_in_the_stream(site, visit):
    page, wire = visit(site.head()), site.wire()
    states = wire.follow("rmbus.state", "next")
    last = wire.until(lambda: states)[-1]
    # A delta from far ahead looks just like one that follows a lost delta.
    ahead = last | {"full": False, "seq": last["seq"] + 1000, "previous": last["seq"] + 999}
    wire.channel.basic_publish("rmbus.events", "state.delta", json.dumps(ahead))
    add_nodes(wire, ["n1"])
    expect(page.locator(".tile")).to_have_text(["n1"])
    expect(page.get_by_role("status")).to_have_text("Live")


@pytest.mark.timeout(400)
def test_ten_thousand_nodes(site, visit):
    head, wire = site.head(config=CONFIG), site.wire()
    fill_large(wire)
    wire.ask("vary_off", nodes=["n[5000-5020]"], deadline="1h")
    page = visit(head)
    expect(card(page, "Jobs")).to_contain_text("50,000 allocations")
    assert page.locator("*").count() < 5000
    page.locator(".map").press("ArrowRight")
    expect(page.locator(".caption")).to_contain_text("n1 online")
    expect(page.locator(".marker")).to_be_visible()
    page.screenshot(path=SCREENSHOTS / "large.png", full_page=True)

    page.get_by_label("Filter").fill("n9999")
    expect(page.locator(".tile")).to_have_text(["n9999"])
    expect(rows(page, LIVE)).to_have_count(len({each["work"] for each in occupants_of(wire, "n9999")}))
    page.get_by_label("Filter").fill("")
    page.locator("canvas").click(position={"x": 1, "y": 1})
    expect(page).to_have_title("n0 · rmbus")


def occupants_of(wire, node):
    return wire.ask("query_occupancy", nodes=[node])["nodes"][0]["allocations"]
