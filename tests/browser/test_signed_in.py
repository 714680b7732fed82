"""What a broker account adds: output, and acting on work and nodes."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.clusters import CONFIG, ON_DEV1, add_nodes, agent_of_alice, submit
from tests.browser.driving import OTHER_NAME, SCREENSHOTS, card, go, press, rows, sign_in
from tests.support.brokers import USERS
from tests.support.processes import eventually

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def head(shared_site):
    _, backup = shared_site.head("h1", CONFIG), shared_site.head("h2", CONFIG)
    with agent_of_alice(shared_site):
        yield backup


@pytest.fixture
def alice(shared_site, head):
    return shared_site.wire("alice")


def heading(page):
    return page.get_by_role("heading", level=1)


def test_output_comes_as_text_and_only_to_its_owner(head, visit, alice, tmp_path):
    script = (
        f"printf '{MARKUP} \\033[31mréd\\033[0m\\n10%%\\r99%%\\n'; until [ -e {tmp_path}/go ]; do sleep 0.1; done; "
        "echo later; echo trouble >&2"
    )
    page = visit(head, f"jobs/{submit(alice, 'talker', script, environment={'TOKEN': 'hush'}, **ON_DEV1)}")
    expect(heading(page)).to_have_text("talker running")
    assert "onerror" not in page.content()
    sign_in(page, "bob")
    expect(card(page, "Tasks")).to_be_visible()
    assert "onerror" not in page.content()
    expect(page.get_by_role("button")).to_have_text(["Sign out"])

    press(page, "Sign out")
    sign_in(page, "alice")
    expect(page.get_by_label("Command")).to_contain_text("echo later")
    expect(page.get_by_label("Standard output")).to_have_text(f"{MARKUP} réd\n99%\n")
    (tmp_path / "go").touch()
    expect(page.get_by_label("Standard output")).to_contain_text("later")
    expect(page.get_by_label("Standard error")).to_have_text("trouble")
    expect(heading(page)).to_have_text("talker succeeded")
    assert ("hush" in page.content(), page.locator("main img").count()) == (False, 0)

    press(page, "Sign out")
    expect(card(page, "Output")).to_contain_text("sign in")
    assert "onerror" not in page.content()


@pytest.mark.parametrize("has_file", [False, True])
def test_long_output_shows_its_end(head, visit, alice, tmp_path, has_file):
    files = {"output": f"{tmp_path}/log"} if has_file else {}
    page = visit(head, f"jobs/{submit(alice, 'flood', 'seq 500000', **ON_DEV1, **files)}")
    sign_in(page, "alice")
    expect(page.get_by_label("Standard output")).to_contain_text(re.compile(r"499999\s500000\s$"))
    expect(card(page, "Output")).to_contain_text("This is only the end")
    expect(page.get_by_label("Standard error")).to_have_count(0)


def test_an_owner_reruns_holds_releases_and_cancels(head, visit, alice, tmp_path):
    script = f'echo "task $RMBUS_TASK"; [ $RMBUS_TASK = 0 ] || {{ [ -e {tmp_path}/mended ] && sleep 300; }}'
    page = visit(head, f"jobs/{submit(alice, 'pair', script, tasks=2, **ON_DEV1)}")
    expect(heading(page)).to_have_text("pair failed")
    sign_in(page, "alice")
    expect(page.get_by_label("Standard output")).to_have_text("task 1")
    card(page, "Tasks").get_by_role("link", name="Task 0").click()
    expect(page.get_by_label("Standard output")).to_have_text("task 0")
    (tmp_path / "mended").touch()
    press(page, "Rerun failed tasks")
    expect(heading(page)).to_have_text("pair running")
    press(page, "Hold")
    expect(card(page, "Details")).to_contain_text("Held byalice")
    press(page, "Release")
    expect(card(page, "Details")).not_to_contain_text("Held by")
    press(page, "Cancel")
    press(page, "Go back")
    expect(heading(page)).to_have_text("pair running")
    press(page, "Cancel")
    press(page, "Cancel it")
    expect(heading(page)).to_have_text("pair cancelled")


def test_a_short_failure_is_told_once_and_counted(head, visit, alice):
    job = submit(alice, "slow", "sleep 300", tasks=2, time_limit=1, **ON_DEV1)
    page = visit(head, "jobs?show=failed")
    expect(rows(page, "Failed", "slow").locator('[data-title="Tasks"]')).to_have_text("2 of 2 failed")
    go(page, f"jobs/{job}")
    expect(rows(page, "Tasks").locator("td.prose")).to_have_text(["It reached its time limit of 1s"] * 2)
    sign_in(page, "alice")
    go(page, "usage")
    expect(rows(page, "Usage", "alice")).to_contain_text("< 0.1")


def test_a_long_name_has_the_width_of_a_phone(head, visit, alice):
    page = visit(head, f"jobs/{submit(alice, 'w' * 200, hold=True)}")
    sign_in(page, "alice")
    page.set_viewport_size({"width": 390, "height": 900})
    expect(page.get_by_role("button", name="Release")).to_be_visible()
    assert heading(page).bounding_box()["width"] > 350


def test_an_admin_drains_and_restores_a_node(head, visit, shared_site):
    add_nodes(shared_site.wire(), ["n1"])
    page = visit(head, "nodes/n1")
    sign_in(page, "ops")
    press(page, "Drain")
    expect(page.get_by_label("Deadline")).to_have_value("7d")  # As with `rmbus vary off --drain`.
    page.get_by_label("Deadline").fill("soon")
    press(page, "Drain it")
    expect(page.get_by_role("alert")).to_contain_text("'soon' is not a duration")
    press(page, "Drain")
    page.get_by_label("Reason").fill("new cable")
    page.get_by_label("Deadline").fill("30m")
    page.screenshot(path=SCREENSHOTS / "drain.png")
    press(page, "Drain it")
    expect(heading(page)).to_have_text("n1 draining")
    expect(page.locator(".notice.warn")).to_contain_text(re.compile("by ops .*new cable"))
    press(page, "Restore")
    expect(heading(page)).to_have_text("n1 online")


def test_windows_share_a_sign_in_whose_secrets_scripts_lack(head, visit):
    page, other = visit(head, "history"), visit(head, "history")
    sign_in(page, "alice", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("refused the user name or the password")
    page.screenshot(path=SCREENSHOTS / "sign-in.png")
    sign_in(page, "alice")
    expect(card(other, "Found")).to_be_visible()
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["expires"] > 0) == (True, "Strict", True)
    readable = page.evaluate("JSON.stringify([document.cookie, localStorage, sessionStorage, location.href])")
    assert (cookie["value"] in readable, USERS["alice"] in readable) == (False, False)
    press(other, "Sign out")
    expect(card(page, "Found")).to_have_count(0)
    eventually(lambda: not page.context.cookies())


def test_a_deleted_account_is_signed_out(head, visit, shared_site):
    control = shared_site.broker.control
    control("add_user", "leaver", "for-now")
    control("set_permissions", "leaver", ".*", ".*", ".*")
    page = visit(head, "history")
    sign_in(page, "leaver", "for-now")
    expect(card(page, "Found")).to_be_visible()
    control("delete_user", "leaver")
    expect(page.get_by_label("Password")).to_be_visible()
    expect(page.get_by_role("status")).to_have_text("Live")


def test_beyond_loopback_a_password_is_asked_for_only_over_tls(head, visit, shared_site):
    page = visit(head, "sign-in", origin=f"http://{OTHER_NAME}")
    expect(page.get_by_role("alert")).to_contain_text("Signing in needs HTTPS")
    expect(page.get_by_label("Password")).to_have_count(0)

    pem = shared_site.folder / "head.pem"
    make = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {pem} -out {pem} -subj /CN={OTHER_NAME}"
    subprocess.run(make.split(), check=True, capture_output=True)
    secure = shared_site.head("h3", CONFIG, wait=False, flags=["--tls-cert", pem])
    eventually(lambda: len(shared_site.wire().ask("query_heads")["heads"]) == 3)
    page = visit(secure, origin=f"https://{OTHER_NAME}")
    sign_in(page, "alice")
    go(page, "history")
    expect(card(page, "Found")).to_contain_text(re.compile("Job|Nothing matches"))
    assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
