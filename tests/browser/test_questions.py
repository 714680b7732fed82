"""What people come to the page to find out, asked of a backup of a small lab. Screenshots go to build/screenshots."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.clusters import CONFIG, ON_DEV1, agent_of_alice, fill_ordinary, later, submit, write_history
from tests.browser.driving import SCREENSHOTS, card, go, press, rows, sign_in

LIVE = "Waiting and running"
PLACES = {
    **{"overview": "", "jobs": "jobs", "failed-job": "jobs/6", "waiting-job": "jobs/4", "work": "jobs/web?owner=main"},
    **{"nodes": "nodes", "node": "nodes/n07", "users": "users", "user": "users/alice", "timeline": "timeline"},
    **{"usage": "usage", "history": "history"},
}


@pytest.fixture(scope="module")
def head(shared_site):
    write_history(shared_site.folder / "h1", ["alice", "bob", "carol", "dave", "erin"], 40)
    _, backup = shared_site.head("h1", CONFIG), shared_site.head("h2", CONFIG)
    with agent_of_alice(shared_site):
        sweep, wire = fill_ordinary(shared_site), shared_site.wire()
        wire.until(lambda: "ended" in wire.call({"type": "query_app", "id": str(sweep)}, "rmbus.apps")["app"])
        yield backup


def figures(page, title):
    return [float(each.replace(",", "")) for each in re.findall(r"\d[\d,.]*", card(page, title).inner_text())]


def colours(page):
    script = "all => all.map(each => [each.textContent, getComputedStyle(each.querySelector('.swatch')).background])"
    return dict(card(page, "Map").locator(".legend a").evaluate_all(script))


@pytest.mark.timeout(300)
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_a_desk_and_a_phone(head, visit, scheme):
    page = visit(head)
    page.emulate_media(color_scheme=scheme)
    sign_in(page, "alice")
    for name, place in PLACES.items():
        go(page, place)
        for screen, width in {"wide": 1280, "narrow": 390}.items():
            page.set_viewport_size({"width": width, "height": 900})
            page.wait_for_timeout(700)
            page.screenshot(path=SCREENSHOTS / f"{name}-{scheme}-{screen}.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name
            assert not re.search(r"undefined|NaN|\[object|Invalid", page.inner_text("main")), name


def test_a_job_has_its_name_and_its_nodes_and_each_has_a_page(head, visit):
    page = visit(head)
    rows(page, LIVE, "notebook").get_by_role("link", name="gpu5").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("gpu5 online")
    rows(page, "Work on it").get_by_role("link", name="notebook").click()
    expect(page).to_have_title("notebook · rmbus")
    expect(card(page, "Details")).to_contain_text("Nodesgpu5")
    page.get_by_role("link", name="bob").click()
    page.reload()
    expect(rows(page, LIVE).locator("td.lead")).to_have_text(["evaluate 5", "notebook 2", "train-vit 1"])
    for place, words in {"jobs/99": "no application", "nodes/%": "no such node", "constructor": "No such page"}.items():
        go(page, place)
        expect(page.locator("main")).to_contain_text(words)


def test_a_failure_stands_out_with_its_cause_and_its_tasks(head, visit):
    page = visit(head)
    expect(rows(page, "Failed lately")).to_contain_text([re.compile("convert.*2 of 10 tasks failed.*exited with 2")])
    rows(page, "Failed lately").get_by_role("link", name="convert").click()
    expect(rows(page, "Failures").locator("td")).to_contain_text(["Exited with 2", "2 tasks", "3,8"])
    expect(card(page, "Tasks").locator(".legend li")).to_have_text(["8 succeeded", "2 failed"])
    expect(rows(page, "Tasks").first).to_contain_text(re.compile("Task 3.*failed.*dev1.*Exited with 2"))
    expect(card(page, "Output")).to_contain_text("sign in")
    assert "shard" not in page.content()
    go(page, "jobs/6.8")
    expect(page).to_have_url(re.compile(r"_0006\?task=8$"))


def test_an_old_failure_is_found_in_the_history(head, visit):
    page = visit(head, "history")
    expect(card(page, "Found")).to_have_count(0)
    sign_in(page, "bob")
    expect(rows(page, "Found")).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(rows(page, "Found").first).to_contain_text("day-10")
    page.get_by_label("Name").fill(" day-1 ")
    page.get_by_label("Status").select_option("failed")
    press(page, "Search")
    page.reload()
    expect(page.get_by_label("Status")).to_have_value("failed")
    expect(rows(page, "Found")).to_have_text([re.compile("^day-1 .*failed.*alice.*exited with 9")])
    rows(page, "Found").get_by_role("link", name="day-1").click()
    expect(rows(page, "Tasks")).to_contain_text(["Exited with 9"])
    go(page, f"history?user=bob&from={later(days=-3)[:10]}&to={later(days=-2)[:10]}&level=attempt")
    expect(rows(page, "Found")).to_have_count(2)
    go(page, "history?name=day-1&node=old1, old2")
    expect(rows(page, "Found")).to_have_count(5)
    go(page, "history?node=old[1-2]")
    expect(page.get_by_role("alert")).to_contain_text("Give whole names")


def test_usage_is_plotted_by_day(head, visit, shared_site):
    page = visit(head, "usage")
    expect(card(page, "Usage")).to_have_count(0)
    sign_in(page, "bob")
    query = {"type": "query_usage", "users": ["carol"], "first_day": later(days=-29)[:10]}
    (row,) = shared_site.wire().call(query, "rmbus.apps")["rows"]
    expect(rows(page, "Usage", "carol")).to_contain_text(f"{round(row['cpu_hours']):,}")
    page.locator(".plot .u-over").hover()
    expect(page.locator(".plot .u-series", has_text="carol")).to_have_text(re.compile(r"carol\d"))


def test_a_node_says_who_took_it_out_why_and_until_when(head, visit):
    page = visit(head)
    stories = {
        "n07": r"Drained by ops at .*: noisy fan\. Its work may run until .*\d:\d\d",
        "n41": r"Varied off by ops at .*: disk swap\. It is out until an admin restores it",
        "n42": "Unhealthy: the health check exited with 1: /scratch is full",
    }
    expect(rows(page, "Out of use")).to_have_text([re.compile(f"^{name}.*{story}") for name, story in stories.items()])
    for name, story in stories.items():
        go(page, f"nodes/{name}")
        expect(page.locator(".notice")).to_have_text(re.compile(story))
        expect(page.get_by_role("button", name=re.compile("Drain|Restore"))).to_have_count(0)


def test_totals_add_up_with_nodes_out_of_use(head, visit, shared_site):
    page, nodes = visit(head), shared_site.wire().ask("query_occupancy")["nodes"]
    held, whole, free, out = figures(page, "Cores")
    assert held == sum(each["resources"]["cpu"] for node in nodes for each in node["allocations"])
    assert (whole, out) == (sum(node["capacity"]["cpu"] for node in nodes), 64)
    assert held + free + out == whole
    assert figures(page, "Nodes") == [46, 49, 1, 1, 1]


def test_a_waiting_job_says_for_what_and_until_when(head, visit):
    page = visit(head)
    expect(rows(page, LIVE, "finetune")).to_contain_text(re.compile(r"Should start by .*, in [12] h"))
    go(page, "jobs/4")
    expect(card(page, "Why it waits")).to_contain_text(re.compile("It is next on gpu.*Should start by"))
    expect(card(page, "Why it waits")).to_contain_text("with too little gpu even when empty")
    go(page, "jobs/5")
    card(page, "Why it waits").get_by_role("link", name="job 1").click()
    expect(page).to_have_title("train-vit · rmbus")


def test_the_timeline_has_running_work_planned_starts_and_windows(head, visit):
    page = visit(head, "timeline")
    expect(rows(page, "Coming up").locator("td.lead")).to_have_text(["finetune 4", "BIOS update"])
    expect(rows(page, "Coming up", "BIOS update")).to_contain_text("4 nodes: n01, n02, n03, n04")
    row = page.locator(".schedule-row", has=page.locator(".planned")).first
    running, planned = (row.locator(kind).bounding_box() for kind in ("a.running", "a.planned"))
    assert planned["x"] == pytest.approx(running["x"] + running["width"], abs=2)
    assert planned["width"] == pytest.approx(row.locator(".track").bounding_box()["width"] / 3, rel=0.03)
    expect(page.locator(".schedule-row", has_text="BIOS update")).to_contain_text(["n01", "n02", "n03", "n04"])


@pytest.mark.parametrize(
    ("words", "nodes", "jobs"),
    [
        ("GPU5", ["gpu5"], ["notebook 2"]),
        ("notebook", ["gpu5"], ["notebook 2"]),
        ("n0", [], []),
        ("n4*", ["n40", "n41", "n42"], []),
        ("n07, gpu5", ["gpu5", "n07"], ["align-reads 3", "notebook 2"]),
        ("draining", ["n07"], ["align-reads 3"]),
        ("bob  waiting", [], ["evaluate 5"]),
    ],
)
def test_the_filter_matches_whole_names_and_joins_nodes_and_work(head, visit, words, nodes, jobs):
    page = visit(head)
    page.get_by_label("Filter").fill(words)
    expect(page.locator(".tile .name")).to_have_text(nodes)
    expect(rows(page, LIVE).locator("td.lead")).to_have_text(jobs)


def test_a_filter_by_node_keeps_the_shares_of_those_who_work_there(head, visit):
    expect(rows(visit(head, "?q=gpu5"), "Shares").locator("td.lead")).to_have_text(["batch fair share", "bob"])


def test_a_link_has_the_same_view_and_colours(head, visit):
    page = visit(head)
    of_all = colours(page)
    page.get_by_label("Filter").fill("dave")
    expect(rows(page, LIVE)).to_have_count(1)
    other = visit(head, page.url.partition("#/")[2])
    expect(other.get_by_label("Filter")).to_have_value("dave")
    expect(other.locator(".tile")).to_have_text(page.locator(".tile").all_text_contents())
    assert "dave" in colours(other)
    assert colours(other).items() <= of_all.items()
    assert len(set(of_all.values())) == 5
    other.get_by_role("link", name="By class").click()
    other.get_by_role("link", name="Timeline").click()
    expect(other.get_by_label("Filter")).to_have_value("dave")
    other.go_back()
    expect(card(other, "Map").locator(".legend")).to_contain_text("batch")


def test_the_keyboard_reaches_a_node_and_shows_where_it_is(head, visit):
    page = visit(head)
    page.keyboard.press("/")
    page.keyboard.type("gpu*")
    expect(page.locator(".tile")).to_have_count(6)
    while page.evaluate("document.activeElement.className") != "map":
        page.keyboard.press("Tab")
        expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".chosen")).to_have_text("gpu2")
    expect(page.locator(".chosen")).to_have_css("outline-style", "solid")
    expect(page.locator(".caption")).to_contain_text("held by bob")
    page.keyboard.press("Enter")
    expect(page).to_have_title("gpu2 · rmbus")


def test_many_windows_all_work(head, visit, shared_site):
    pages = [visit(head, "jobs") for _ in range(10)]
    submit(shared_site.wire("bob"), "newcomer", hold=True)
    for page in pages:
        expect(rows(page, LIVE, "newcomer")).to_contain_text("It is held by bob")
        expect(page.get_by_role("status")).to_have_text("Live")


def test_a_wait_inside_a_reservation_and_a_crashing_service_have_reasons(head, visit, shared_site):
    page, alice = visit(head, "jobs?q=alice"), shared_site.wire("alice")
    room = submit(alice, "room", kind="reservation", **ON_DEV1)
    submit(alice, "first-guest", "sleep 300", reservation=str(room))
    submit(alice, "second-guest", reservation=str(room))
    submit(alice, "crasher", "exit 7", kind="service", **ON_DEV1)
    submit(alice, "tomorrow", kind="reservation", start=later(hours=4), time_limit=600, nodes=["n40"])
    expect(rows(page, LIVE, "first-guest")).to_contain_text("dev1")
    expect(rows(page, LIVE, "second-guest")).to_contain_text(f"Reservation {room} has no room for it now.")
    expect(rows(page, LIVE, "crasher")).to_contain_text(re.compile(r"code 7.*\d times in a row"))
    expect(rows(page, LIVE, "tomorrow")).to_contain_text("Room on n40 is booked for it")
    go(page, f"jobs/{room}")
    expect(rows(page, "Inside it")).to_contain_text(["second-guest", "first-guest"])
    rows(page, "Inside it").get_by_role("link", name="second-guest").click()
    expect(card(page, "Details")).to_contain_text(f"Insidereservation {room}")
    go(page, "nodes/n40")
    expect(card(page, "Timeline").locator("a.reserved")).to_have_text("tomorrow")
