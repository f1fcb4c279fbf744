"""Uses the dashboard in Chromium as a new owner would. chromium.rs starts it, and plays the model and Telegram."""

import json
import os
import re
import sys
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

LINK, MODEL_URL, MODEL_KEY, MODEL, BOT_TOKEN = sys.argv[1:]
PAGES = ["Chat", "Overview", "Conversations", "Jobs", "People", "Memory", "Skills", "Settings", "Logs"]
PATIENCE_MS = 30_000
MARKUP = """\
| Day | Plan |
|---|---|
| Monday | **Rest** |

<img src="/missing.png"> ![chart](http://127.0.0.1:1/chart.png) [press](javascript:void(0))
"""


def cue(**what: object) -> None:
    """Has a fake do or check something, and waits until it has."""
    print(json.dumps(what), flush=True)
    if not sys.stdin.readline():
        raise SystemExit(f"the test ended at {what}")


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).last.click()


def go(page: Page, name: str) -> Locator:
    if page.get_by_role("button", name="Menu").is_visible():
        press(page, "Menu")
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    return page.get_by_role("main")


def write(page: Page, message: str) -> None:
    page.get_by_role("textbox", name="Message").fill(message)
    page.keyboard.press("Enter")


def answered(page: Page, words: str) -> None:
    expect(page.locator(".transcript")).to_contain_text(words)
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()


def first_run(page: Page, errors: list[str]) -> None:
    page.goto(LINK)
    page.get_by_label("Provider").select_option("")
    assert "token" not in page.url
    page.get_by_label("Address").fill(MODEL_URL)
    page.get_by_label("API key").fill(MODEL_KEY)
    press(page, "Continue")
    page.get_by_label("Model", exact=True).fill(MODEL)
    press(page, "Check and save")

    page.get_by_label("Platform").select_option("telegram")
    page.get_by_label("Telegram bot token").fill("1:wrong")
    press(page, "Connect")
    expect(page.get_by_role("alert")).to_be_visible()
    assert "400" in errors.pop()
    page.get_by_label("Telegram bot token").fill(BOT_TOKEN)
    press(page, "Connect")
    cue(owner_says=page.locator(".claim code").inner_text())
    page.get_by_role("link", name="Open the chat").click()


def chat(page: Page) -> None:
    cue(model_says=MARKUP)
    write(page, "Plan my <b>week</b>")
    answered(page, '<img src="/missing.png">')
    expect(page.locator(".answer td strong")).to_have_text("Rest")
    expect(page.locator(".transcript").locator("img, b")).to_have_count(0)
    expect(page.locator(".transcript a")).to_have_text(["Image: chart"])

    cue(model_calls=["terminal", {"command": "echo yes > approved; rm -rf scratch; echo tidy-$((6*7))"}])
    cue(model_says="All tidy.")
    write(page, "Tidy up")
    expect(page.locator(".question")).to_contain_text("rm -rf scratch")
    page.reload()
    press(page, "Allow once")
    answered(page, "All tidy.")
    expect(page.locator(".step")).to_contain_text("tidy-42")

    cue(model_says="A short list.")
    page.locator("[type=file]").set_input_files({"name": "list.txt", "mimeType": "text/plain", "buffer": b"figs"})
    write(page, "Read this")
    answered(page, "A short list.")
    cue(model_was_asked="list.txt")

    cue(model_stalls_after="Once upon a time there was a very long story. " * 8)
    write(page, "Tell a story")
    expect(page.locator(".answer").last).to_contain_text("Once upon a time")
    press(page, "Stop")
    answered(page, "Stopped")
    expect(page.locator(".transcript").get_by_text("Stopped.", exact=True)).to_have_count(1)

    write(page, "/whoami")
    expect(page.locator(".reply").last).to_contain_text("owner")


def conversations(page: Page) -> None:
    cue(owner_says="When is the dentist?")
    cue(owner_hears="dentist")
    main = go(page, "Conversations")
    expect(main.locator(".row")).to_have_count(2)
    page.get_by_role("searchbox").fill("dentist")
    expect(main.locator(".row")).to_have_count(1)
    main.locator(".row").click()
    page.get_by_text("Trail").click()
    expect(page.locator(".timeline")).to_contain_text(re.compile("Received.*Answered.*To Telegram"))


def jobs(page: Page) -> None:
    main = go(page, "Jobs")
    press(page, "New job")
    page.get_by_label("Name").fill("Briefing")
    page.get_by_label("Task").fill("Sum up the day")
    page.get_by_label("Schedule").fill("every day at 9am")
    press(page, "Save")
    page.get_by_role("link", name="Briefing").click()
    press(page, "Run now")
    expect(main.locator(".row .badge").first).to_have_text("Ok")
    press(page, "Pause")
    expect(main.locator(".facts")).to_contain_text("Paused")


def people(page: Page) -> None:
    cue(stranger_says="May I?")
    main = go(page, "People")
    press(page, "Allow")
    newcomer = main.locator(".row", has_text="Eve")
    expect(newcomer.locator(".badge")).to_have_text("member")
    newcomer.get_by_role("button", name="Role").click()
    page.get_by_role("combobox").select_option("guest")
    press(page, "Save")
    expect(newcomer.locator(".badge")).to_have_text("guest")


def memory_skills_and_settings(page: Page) -> None:
    main = go(page, "Memory")
    press(page, "Add")
    page.get_by_label("What to remember").fill("Prefers short answers.")
    press(page, "Save")
    expect(main).to_contain_text("Prefers short answers.")

    go(page, "Skills").get_by_role("switch").first.uncheck()
    expect(page.locator("[aria-busy]")).to_have_count(0)
    page.reload()
    expect(page.get_by_role("switch").first).not_to_be_checked()
    page.locator(".skill a").first.click()
    expect(page.locator(".prose")).to_be_visible()

    go(page, "Settings")
    press(page, "Add a setting")
    page.get_by_label("Name").fill("agent.max_turns")
    page.get_by_label("Value").fill("41")
    press(page, "Save")
    expect(main.locator(".row", has_text="agent.max_turns")).to_contain_text("41")
    assert BOT_TOKEN not in page.content() and MODEL_KEY not in page.content()
    expect(go(page, "Overview").locator(".chart")).to_have_count(2)


def every_page(page: Page, width: int) -> None:
    page.set_viewport_size({"width": width, "height": 800})
    for name in PAGES:
        main = go(page, name)
        expect(main.locator(".loading")).to_have_count(0)
        expect(main).not_to_contain_text(re.compile("That did not load|undefined|NaN"))
        assert main.evaluate("main => main.scrollWidth <= main.clientWidth"), f"{name} is wider than {width}"
        if folder := os.environ.get("INTEROP_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name.lower()}-{width}.png"), animations="disabled")


def walk() -> None:
    errors: list[str] = []
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=os.environ["INTEROP_CHROMIUM"]).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(str(error)))
        try:
            first_run(page, errors)
            for part in [chat, conversations, jobs, people, memory_skills_and_settings]:
                part(page)
            every_page(page, 1200)
            every_page(page, 375)
            assert not errors
            press(page, "Menu")
            press(page, "Log out")
            page.get_by_label("Link or token").fill(LINK)
            press(page, "Log in")
            expect(page.get_by_role("heading", level=1)).to_have_text(PAGES[-1])
        except Exception:
            print(f"At {page.url}, with errors {errors}:\n{page.inner_text('body')}", file=sys.stderr)
            raise


if __name__ == "__main__":
    walk()
