// Keyboard shortcuts. None of them types a character on any layout, so all work in the text box.
/* exported bindCommands, getShortcutLabel */
/* global isCompositionKey */
"use strict";

// Shortcuts match KeyboardEvent.code, the physical key. They avoid Alt, which types characters as
// AltGr and as macOS's Option, and letters, where Dvorak and others have copy and paste.
const SHORTCUTS = [
  { command: "save", code: "Enter", label: "Enter" },
  { command: "save", code: "Enter", label: "Ctrl+Enter", needsControl: true },
  { command: "accept", code: "Digit1", label: "Ctrl+1", needsControl: true },
  { command: "reject", code: "Digit2", label: "Ctrl+2", needsControl: true },
  { command: "markNoSpeech", code: "Digit3", label: "Ctrl+3", needsControl: true },
  { command: "markUnintelligible", code: "Digit4", label: "Ctrl+4", needsControl: true },
  { command: "skip", code: "Digit5", label: "Ctrl+5", needsControl: true },
  { command: "openReview", code: "Digit9", label: "Ctrl+9", needsControl: true },
  { command: "togglePlayback", code: "Escape", label: "Esc" },
  { command: "rewind", code: "F1", label: "F1" },
  { command: "playContext", code: "F2", label: "F2" },
  { command: "slowDown", code: "F3", label: "F3" },
  { command: "speedUp", code: "F4", label: "F4" },
  { command: "toggleLoop", code: "F8", label: "F8" },
  { command: "undo", code: "F9", label: "F9" },
  { command: "previous", code: "PageUp", label: "PgUp" },
  { command: "next", code: "PageDown", label: "PgDn" },
];

function getShortcutLabel(command) {
  return SHORTCUTS.find((shortcut) => shortcut.command === command)?.label ?? "";
}

/** Return the name of the command for a keydown event, or undefined. */
function findCommand(event) {
  const hasOtherModifier =
    event.altKey || event.metaKey || event.shiftKey || event.getModifierState("AltGraph");
  if (hasOtherModifier || isCompositionKey(event)) return undefined;
  // The numeric keypad's Enter, digits and page keys act as the main ones do.
  const code = event.code.startsWith("Numpad") ? event.key.replace(/^\d$/, "Digit$&") : event.code;
  return SHORTCUTS.find(
    (shortcut) => shortcut.code === code && Boolean(shortcut.needsControl) === event.ctrlKey,
  )?.command;
}

/** Call `runCommand` with a command's name when its shortcut or its button is pressed. */
function bindCommands(runCommand) {
  for (const button of document.querySelectorAll("[data-command]")) {
    button.querySelector("kbd").textContent = getShortcutLabel(button.dataset.command);
    button.addEventListener("click", () => runCommand(button.dataset.command));
  }
  document.addEventListener("keydown", (event) => {
    if (document.querySelector("dialog[open]")) return;
    const command = findCommand(event);
    if (command === undefined) return;
    const isActivatingButton = command === "save" && event.target.matches("button");
    if (isActivatingButton && !event.repeat) return;
    event.preventDefault();
    if (!event.repeat) runCommand(command);
  });
}
