"""What a transcriber does on the annotation page, by keyboard, mouse or touch."""

from pyhardmine.formats.spreadsheets import read_sheet

SHORTCUTS = {
    "accept": "Control+1",
    "reject": "Control+2",
    "markNoSpeech": "Control+3",
    "markUnintelligible": "Control+4",
    "skip": "Control+5",
    "openReview": "Control+9",
    "togglePlayback": "Escape",
    "rewind": "F1",
    "playContext": "F2",
    "slowDown": "F3",
    "speedUp": "F4",
    "toggleLoop": "F8",
    "undo": "F9",
    "previous": "PageUp",
    "next": "PageDown",
}
AUDIO = "document.querySelector('audio')"
# The page locks its answers for a moment after each one. Holding its timers makes a double click
# independent of the machine's load, and lets a test continue without waiting.
HOLD_TIMERS_SCRIPT = """() => {
    window.heldTimers = [];
    window.setTimeout = callback => window.heldTimers.push(callback);
}"""


class AnnotationPage:
    """The page in a browser. Commands use `device`: "keyboard", "mouse" or "touch"."""

    def __init__(self, driver, path, device):
        self.driver = driver
        self.path = path
        self.device = device

    def load(self, *, hold_timers=True):
        """Open the page, at its first dialog."""
        self.driver.open_file(self.path)
        if hold_timers:
            self.driver.evaluate_script(HOLD_TIMERS_SCRIPT)

    def start_session(self, transcriber="", *, hold_timers=True):
        """Open the page, type a name, and go on to the clips."""
        self.load(hold_timers=hold_timers)
        self.driver.type_text(transcriber)
        self.activate("#start")

    def activate(self, selector, key="Enter"):
        """Use a control that has no shortcut. The keyboard reaches it with Tab."""
        if self.device != "keyboard":
            self.driver.click(selector, is_touch=self.device == "touch")
            return
        for _ in range(20):
            if self.has_focus(selector):
                self.driver.press_keys(key)
                return
            self.driver.press_keys("Tab")
        raise AssertionError(f"Tab does not reach {selector}")

    def run_action(self, command):
        if self.device == "keyboard":
            self.driver.press_keys(SHORTCUTS[command])
        else:
            self.activate(f"[data-command={command}]")

    def release_timers(self):
        self.driver.evaluate_script(
            "() => window.heldTimers.splice(0).forEach(callback => callback())"
        )

    def listen(self):
        self.driver.wait_for(f"{AUDIO}.ended")

    def answer(self, command):
        """Listen to the whole clip, and answer it."""
        self.listen()
        self.release_timers()
        self.run_action(command)

    def type_text(self, text):
        """Type at the end of the text. On a touch screen, that starts with a tap on the box."""
        if self.device == "touch":
            self.activate("#transcript")
        self.driver.type_text(text)

    def has_focus(self, selector):
        return self.driver.evaluate_script(
            "query => document.activeElement.matches(query)", selector
        )

    def get_state(self):
        """Return the current clip's number, its status and the text in the box."""
        heading, status, text = self.driver.evaluate_script(
            """() => [
                document.querySelector("#clip-number").textContent,
                document.querySelector("#clip-status").textContent,
                document.querySelector("#transcript").value,
            ]"""
        )
        return int(heading.split()[1]), status, text

    def list_reviewed_clips(self):
        """Return the number, status and text of each row of the open review dialog."""
        rows = self.driver.evaluate_script(
            """() => Array.from(
                document.querySelectorAll("#clip-list button"),
                row => Array.from(row.children, cell => cell.textContent),
            )"""
        )
        return [(int(number), status, text) for number, status, text, _ in rows]

    def list_finished_statuses(self):
        """Return the status of every clip that counts as done."""
        self.run_action("openReview")
        statuses = self.driver.evaluate_script(
            """() => Array.from(
                document.querySelectorAll("#clip-list .finished"), status => status.textContent
            )"""
        )
        self.activate("#close-review")
        return statuses

    def download_answers(self):
        """Download the answers from the review dialog, and return the file's path."""
        self.run_action("openReview")
        return self.driver.download_file(lambda: self.activate("#download"))

    def download_rows(self):
        """Return the downloaded rows, by column name."""
        return [row for _, row in read_sheet(self.download_answers(), ["id"], lambda _: True)]
