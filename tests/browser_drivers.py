"""One interface to stock Chromium and Firefox. All input enters as trusted browser events.

Playwright drives Chromium. It needs its own patched Firefox, so the stock one is driven through
Marionette, which can also reach the text input processor that input methods use.
"""

import base64
import json
import socket
import subprocess
from abc import ABC, abstractmethod
from contextlib import contextmanager

from helpers import wait_until

TIMEOUT_SECONDS = 25  # under WebDriver's own timeout for a script
KEY_CODES = {
    "Backspace": 8,
    "Tab": 9,
    "Enter": 13,
    "Escape": 27,
    " ": 32,
    "PageUp": 33,
    "PageDown": 34,
    "Process": 229,
} | {f"F{number}": 111 + number for number in range(1, 13)}
POLLING_SCRIPT = """timeoutSeconds => new Promise(resolve => {
    const deadline = Date.now() + 1000 * timeoutSeconds;
    const timer = setInterval(poll, 10);
    function poll() {
        const isTrue = Boolean(CONDITION);
        if (!isTrue && Date.now() < deadline) return;
        clearInterval(timer);
        resolve(isTrue);
    }
    poll();
})"""
ERROR_RECORDER_SCRIPT = """() => {
    window.scriptErrors = [];
    addEventListener("error", event => scriptErrors.push(event.message));
    addEventListener("unhandledrejection", event => scriptErrors.push(String(event.reason)));
}"""


def get_us_code(key):
    """Return the physical key that has `key` on a US keyboard, or "" for other characters."""
    if len(key) > 1:
        return key
    if key.isascii() and key.isalpha():
        return f"Key{key.upper()}"
    if key.isascii() and key.isdigit():
        return f"Digit{key}"
    return "Space" if key == " " else ""


def get_key_code(key, code):
    if code.startswith(("Key", "Digit")):
        return ord(code[-1])
    return KEY_CODES.get(key, 0)


class BrowserDriver(ABC):
    """A browser with a current tab. Downloads arrive in `download_directory`."""

    def __init__(self, download_directory):
        self.download_directory = download_directory

    @abstractmethod
    def load_url(self, url):
        """Load a page in the current tab."""

    @abstractmethod
    def evaluate_script(self, function, *arguments):
        """Call the source of a JavaScript function in the page, and return its awaited result."""

    @abstractmethod
    def set_viewport(self, width, height):
        """Set the size of the page, in CSS pixels."""

    @abstractmethod
    def send_key(self, key, code, modifiers, repeat_count):
        """Press a key, let it repeat `repeat_count` times, and release it."""

    @abstractmethod
    def click_point(self, x, y, *, is_touch):
        """Click or tap at viewport coordinates."""

    @abstractmethod
    def compose_text(self, text):
        """Show `text` as an input method's pending composition."""

    @abstractmethod
    def commit_composition(self, text):
        """Press Enter during a composition, which the input method answers by committing `text`."""

    @abstractmethod
    def use_second_tab(self):
        """Return a context manager, inside which a new tab is the current one."""

    @abstractmethod
    def download_file(self, start_download):
        """Call `start_download`, and return the path of the file that arrives."""

    @abstractmethod
    def save_screenshot(self, path):
        """Write the viewport as PNG."""

    def open_file(self, path):
        """Load a file, and collect its script errors in `window.scriptErrors`."""
        self.load_url(path.as_uri())
        self.evaluate_script(ERROR_RECORDER_SCRIPT)

    def press_keys(self, shortcut, *, code=None, repeat_count=0):
        """Press a key such as `Control+1`. Give `code` for a layout other than the US one."""
        *modifiers, key = [shortcut] if shortcut == "+" else shortcut.split("+")
        self.send_key(key, code or get_us_code(key), modifiers, repeat_count)

    def type_text(self, text):
        for character in text:
            self.press_keys(character)

    def click(self, selector, *, is_touch=False, width_fraction=0.5):
        """Click or tap an element, after checking that nothing covers it."""
        point = self.evaluate_script(
            """(selector, fraction) => {
                const element = document.querySelector(selector);
                element.scrollIntoView({block: "nearest"});
                const box = element.getBoundingClientRect();
                const point = [box.left + box.width * fraction, box.top + box.height / 2];
                return element.contains(document.elementFromPoint(...point)) ? point : null;
            }""",
            selector,
            width_fraction,
        )
        assert point is not None, f"{selector} is hidden or covered"
        self.click_point(*map(round, point), is_touch=is_touch)

    def get_property(self, selector, name):
        function = "(selector, name) => document.querySelector(selector)[name]"
        return self.evaluate_script(function, selector, name)

    def get_text(self, selector):
        return self.get_property(selector, "textContent").strip()

    def wait_for(self, expression):
        """Poll a JavaScript expression until it is true."""
        is_true = self.evaluate_script(
            POLLING_SCRIPT.replace("CONDITION", expression), TIMEOUT_SECONDS
        )
        assert is_true, f"timeout while waiting for {expression}"


class ChromiumDriver(BrowserDriver):
    """Sends keys, touches and compositions through the DevTools protocol."""

    def __init__(self, browser, download_directory):
        super().__init__(download_directory)
        self.context = browser.new_context(has_touch=True)
        self._open_tab()

    def _open_tab(self):
        self.page = self.context.new_page()
        self.session = self.context.new_cdp_session(self.page)

    def close(self):
        self.context.close()

    def load_url(self, url):
        self.page.goto(url)

    def evaluate_script(self, function, *arguments):
        # Playwright's own evaluate counts as a user gesture, which would allow any playback.
        parameters = {
            "expression": f"({function})(...{json.dumps(arguments)})",
            "awaitPromise": True,
            "returnByValue": True,
        }
        response = self.session.send("Runtime.evaluate", parameters)
        assert "exceptionDetails" not in response, response
        return response["result"].get("value")

    def set_viewport(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def send_key(self, key, code, modifiers, repeat_count):
        # The protocol has no bit for AltGr, whose effect is in `key` alone.
        modifier_bits = {"Alt": 1, "Control": 2, "AltGraph": 0, "Shift": 8}
        event = {
            "key": key,
            "code": code,
            "windowsVirtualKeyCode": get_key_code(key, code),
            "modifiers": sum(modifier_bits[modifier] for modifier in modifiers),
        }
        text = "\r" if key == "Enter" else key
        if len(text) > 1 or "Control" in modifiers:
            text = ""
        for index in range(1 + repeat_count):
            key_down = {"type": "keyDown", "text": text, "autoRepeat": index > 0}
            self.session.send("Input.dispatchKeyEvent", event | key_down)
        self.session.send("Input.dispatchKeyEvent", event | {"type": "keyUp"})

    def click_point(self, x, y, *, is_touch):
        if is_touch:
            self.page.touchscreen.tap(x, y)
        else:
            self.page.mouse.click(x, y)

    def compose_text(self, text):
        parameters = {"text": text, "selectionStart": len(text), "selectionEnd": len(text)}
        self.session.send("Input.imeSetComposition", parameters)

    def commit_composition(self, text):
        self.send_key("Process", "Enter", [], 0)
        self.session.send("Input.insertText", {"text": text})

    @contextmanager
    def use_second_tab(self):
        first_tab = (self.page, self.session)
        self._open_tab()
        try:
            yield
        finally:
            self.page.close()
            self.page, self.session = first_tab

    def download_file(self, start_download):
        with self.page.expect_download() as download:
            start_download()
        path = self.download_directory / download.value.suggested_filename
        download.value.save_as(path)
        return path

    def save_screenshot(self, path):
        self.page.screenshot(path=path)


class MarionetteClient:
    """Marionette's wire protocol: JSON arrays, each prefixed with its length and a colon."""

    def __init__(self, port):
        self.connection = socket.create_connection(("127.0.0.1", port), 2 * TIMEOUT_SECONDS)
        self.stream = self.connection.makefile("rb")
        self._read_message()  # the server's greeting

    def close(self):
        self.stream.close()
        self.connection.close()

    def send_command(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self.connection.sendall(b"%d:%b" % (len(message), message))
        _, _, error, result = self._read_message()
        assert error is None, error
        return result

    def _read_message(self):
        length_digits = b""
        while (byte := self.stream.read(1)).isdigit():
            length_digits += byte
        if byte != b":":
            raise ConnectionError("Firefox closed the Marionette connection.")
        return json.loads(self.stream.read(int(length_digits)))


FIREFOX_PREFERENCES = {
    "marionette.port": 0,  # any free port, which Firefox writes into the profile
    "browser.download.folderList": 2,  # use browser.download.dir
    "browser.download.alwaysOpenPanel": False,
    "dom.w3c_touch_events.enabled": 1,
    "network.dns.disabled": True,
    # The rest only save CPU time.
    "browser.newtabpage.enabled": False,
    "browser.sessionhistory.max_total_viewers": 0,
    "browser.startup.homepage_override.mstone": "ignore",
    "dom.ipc.processPrelaunch.enabled": False,
    "layout.frame_rate": 20,
    "media.hardwaremediakeys.enabled": False,
    "places.history.enabled": False,
    "ui.prefersReducedMotion": 1,
}
# These run in the browser's own window, so its shortcuts compete with the page's as for a user.
FIREFOX_INPUT_PROLOGUE = """
    window.testInputProcessor ??= Cc["@mozilla.org/text-input-processor;1"]
        .createInstance(Ci.nsITextInputProcessor);
    const processor = window.testInputProcessor;
    processor.beginInputTransactionForTests(window);
    const makeEvent = options => new window.KeyboardEvent("", options);
"""
FIREFOX_KEY_SCRIPT = """
    const [options, modifiers, repeatCount] = arguments;
    const flags = options.key.length === 1 ? processor.KEY_FORCE_PRINTABLE_KEY : 0;
    for (const key of modifiers) processor.keydown(makeEvent({key}));
    for (let index = 0; index <= repeatCount; index++) {
        processor.keydown(makeEvent({...options, repeat: index > 0}), flags);
    }
    processor.keyup(makeEvent(options), flags);
    for (const key of modifiers) processor.keyup(makeEvent({key}));
"""
FIREFOX_COMPOSE_SCRIPT = """
    const [text] = arguments;
    processor.setPendingCompositionString(text);
    processor.appendClauseToPendingComposition(text.length, processor.ATTR_RAW_CLAUSE);
    processor.setCaretInPendingComposition(text.length);
    processor.flushPendingComposition();
"""
FIREFOX_COMMIT_SCRIPT = """
    const enter = makeEvent({key: "Enter", code: "Enter", keyCode: 13});
    processor.commitCompositionWith(arguments[0], enter);
"""


class FirefoxDriver(BrowserDriver):
    """Sends keys and compositions through nsITextInputProcessor, and pointers by WebDriver."""

    def __init__(self, program, profile_directory, download_directory):
        super().__init__(download_directory)
        preferences = FIREFOX_PREFERENCES | {"browser.download.dir": str(download_directory)}
        lines = [f"user_pref({json.dumps(item)[1:-1]});" for item in preferences.items()]
        (profile_directory / "user.js").write_text("\n".join(lines))
        options = ["--headless", "--marionette", "--remote-allow-system-access", "--no-remote"]
        self.process = subprocess.Popen(
            [program, *options, "--profile", profile_directory, "about:blank"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            port_path = profile_directory / "MarionetteActivePort"
            assert wait_until(lambda: port_path.exists() and port_path.read_text())
            self.client = MarionetteClient(int(port_path.read_text()))
            self.client.send_command("WebDriver:NewSession")
        except BaseException:
            self._terminate()
            raise

    def close(self):
        self.client.close()
        self._terminate()

    def _terminate(self):
        self.process.terminate()
        self.process.wait()

    def load_url(self, url):
        self.client.send_command("WebDriver:Navigate", url=url)

    def evaluate_script(self, function, *arguments):
        script = f"return ({function})(...arguments)"
        return self.client.send_command("WebDriver:ExecuteScript", script=script, args=arguments)[
            "value"
        ]

    def _run_in_browser_window(self, script, *arguments):
        self.client.send_command("Marionette:SetContext", value="chrome")
        try:
            self.client.send_command("WebDriver:ExecuteScript", script=script, args=arguments)
        finally:
            self.client.send_command("Marionette:SetContext", value="content")

    def _send_input(self, final_event_name, script, *arguments):
        """Run an input script, and wait until the page's process has had its last event."""
        self.evaluate_script(
            """name => {
                window.hasInputArrived = false;
                addEventListener(name, () => window.hasInputArrived = true, {once: true});
            }""",
            final_event_name,
        )
        self._run_in_browser_window(FIREFOX_INPUT_PROLOGUE + script, *arguments)
        self.wait_for("window.hasInputArrived")

    def set_viewport(self, width, height):
        # A window cannot be as narrow as a phone, but the element that holds the page can.
        script = """
            const style = gBrowser.selectedBrowser.style;
            style.minWidth = style.maxWidth = `${arguments[0]}px`;
            style.minHeight = style.maxHeight = `${arguments[1]}px`;
        """
        self._run_in_browser_window(script, width, height)
        self.wait_for(f"innerWidth === {width} && innerHeight === {height}")

    def send_key(self, key, code, modifiers, repeat_count):
        options = {"key": key, "code": code, "keyCode": get_key_code(key, code)}
        self._send_input("keyup", FIREFOX_KEY_SCRIPT, options, modifiers, repeat_count)

    def click_point(self, x, y, *, is_touch):
        pointer_type = "touch" if is_touch else "mouse"
        source = {
            "type": "pointer",
            "id": pointer_type,
            "parameters": {"pointerType": pointer_type},
            "actions": [
                {"type": "pointerMove", "x": x, "y": y, "duration": 0},
                {"type": "pointerDown", "button": 0},
                {"type": "pointerUp", "button": 0},
            ],
        }
        self.client.send_command("WebDriver:PerformActions", actions=[source])

    def compose_text(self, text):
        self._send_input("input", FIREFOX_COMPOSE_SCRIPT, text)

    def commit_composition(self, text):
        self._send_input("compositionend", FIREFOX_COMMIT_SCRIPT, text)

    @contextmanager
    def use_second_tab(self):
        first_handle = self.client.send_command("WebDriver:GetWindowHandle")["value"]
        second_handle = self.client.send_command("WebDriver:NewWindow", type="tab")["handle"]
        self.client.send_command("WebDriver:SwitchToWindow", handle=second_handle)
        try:
            yield
        finally:
            self.client.send_command("WebDriver:CloseWindow")
            self.client.send_command("WebDriver:SwitchToWindow", handle=first_handle)

    def download_file(self, start_download):
        for path in self.download_directory.iterdir():
            path.unlink()
        start_download()

        def list_complete_files():
            paths = list(self.download_directory.iterdir())
            if any(path.suffix == ".part" for path in paths):
                return []
            return [path for path in paths if path.stat().st_size > 0]

        assert wait_until(list_complete_files, TIMEOUT_SECONDS)
        return list_complete_files()[0]

    def save_screenshot(self, path):
        response = self.client.send_command("WebDriver:TakeScreenshot", full=False)
        path.write_bytes(base64.b64decode(response["value"]))
