// The text box: its content, its focus, and composition with an input method.
/* exported Editor, isCompositionKey, normalizeText */
"use strict";

/** Return whether an input method consumes this keydown event. */
function isCompositionKey(event) {
  // Safari ends the composition before the keydown that commits it, and reports only this keyCode.
  const inputMethodKeyCode = 229;
  return event.isComposing || event.keyCode === inputMethodKeyCode;
}

/** Return `text` in Unicode NFC, with single spaces between its words. */
function normalizeText(text) {
  return text.normalize("NFC").trim().split(/\s+/).join(" ");
}

/** Keeps the focus in the text box, except where that would open an on-screen keyboard. */
class Editor {
  /** Called after the transcriber changes the text. */
  onInput = () => {};
  /** Called for the Enter key of an on-screen keyboard, which may send no usable keydown. */
  onLineBreak = () => {};
  #textBox = document.querySelector("#transcript");
  #isComposing = false;
  #isUsingTouch = false;

  constructor() {
    const textBox = this.#textBox;
    textBox.addEventListener("input", () => this.onInput());
    textBox.addEventListener("compositionstart", () => (this.#isComposing = true));
    textBox.addEventListener("compositionend", () => (this.#isComposing = false));
    textBox.addEventListener("beforeinput", (event) => {
      if (event.inputType !== "insertLineBreak") return;
      event.preventDefault();
      this.onLineBreak();
    });
    document.addEventListener("pointerdown", (event) => {
      this.#isUsingTouch = event.pointerType !== "mouse";
    });
    document.addEventListener("mousedown", (event) => {
      if (event.target.closest("[data-command], #waveform")) event.preventDefault();
    });
    document.addEventListener("click", () => {
      if (getSelection().isCollapsed) this.restoreFocus();
    });
    document.addEventListener("keydown", (event) => this.#redirectTyping(event));
  }

  get text() {
    return this.#textBox.value;
  }

  /** Replace the text, and put the caret at its end. */
  setText(text) {
    this.#textBox.value = text;
    this.#textBox.setSelectionRange(text.length, text.length);
  }

  /** Accept the input method's pending text, so that it cannot spill into another clip. */
  commitComposition() {
    if (!this.#isComposing) return;
    this.#textBox.blur();
    this.#textBox.focus({ preventScroll: true });
  }

  /** Focus the text box. This has no effect while a modal dialog is open. */
  restoreFocus() {
    if (!this.#isUsingTouch) this.#textBox.focus({ preventScroll: true });
  }

  /** Send a character, including a space on a focused button, to the text box. */
  #redirectTyping(event) {
    const isShortcut = event.metaKey || (event.ctrlKey && !event.altKey);
    const isText = [...event.key].length === 1 || ["Backspace", "Dead"].includes(event.key);
    if (isText && !isShortcut) this.#textBox.focus({ preventScroll: true });
  }
}
