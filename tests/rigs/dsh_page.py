"""DSH's web page, used as a person uses it."""

from playwright.sync_api import expect


class DshPage:
    def __init__(self, page, url):
        self.page = page
        page.add_locator_handler(
            page.get_by_role("dialog", name="Preview Notice"),
            lambda notice: notice.get_by_role("button", name="Continue").click(),
        )
        page.goto(url)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def open_session(self, folder):
        self.button("Choose workspace").click()
        self.button("Edit path").click()
        self.page.get_by_role("dialog").get_by_role("textbox").fill(str(folder))
        self.page.keyboard.press("Enter")
        expect(self.page.get_by_role("dialog").get_by_role("navigation")).to_contain_text(
            folder.name
        )
        self.button("Open").click()
        expect(self.button("Choose workspace")).to_have_text(folder.name)
        return self

    def say(self, text):
        self.page.get_by_role("textbox", name="/ commands").fill(text)
        self.button("Send message").click()

    def shows(self, text):
        expect(self.page.get_by_text(text).last).to_be_visible()
