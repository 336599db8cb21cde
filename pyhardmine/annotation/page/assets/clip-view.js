// Rendering of the main screen, apart from the waveform and the text box.
/* exported ClipView */
/* global formatProgress, getShortcutLabel, getStatus, isFinished */
"use strict";

class ClipView {
  showClip(clip, index, clipCount) {
    this.#setText("#clip-number", `Clip ${index + 1} of ${clipCount}`);
    this.#setText("#clip-id", clip.id);
    const hypothesis = document.querySelector("#hypothesis");
    hypothesis.replaceChildren();
    hypothesis.scrollTop = 0;
    for (const [wordIndex, word] of clip.words.entries()) {
      const element = document.createElement(clip.suspectFlags[wordIndex] ? "mark" : "span");
      element.textContent = word;
      hypothesis.append(element, " ");
    }
  }

  /** Show the current clip's status, and which buttons apply to it. */
  showState(record, { isEdited, isLocked, canUndo }) {
    const status = document.querySelector("#clip-status");
    status.textContent = getStatus(record);
    status.classList.toggle("finished", isFinished(record));

    // An edit turns Right into Save, so that no click on it can discard a correction.
    const acceptButton = this.#getButton("accept");
    acceptButton.querySelector("span").textContent = isEdited ? "Save correction" : "Right";
    acceptButton.querySelector("kbd").textContent = getShortcutLabel(isEdited ? "save" : "accept");

    // A disabled button would take the focus out of the text box when it is clicked.
    for (const button of document.querySelectorAll(".answers button")) {
      button.setAttribute("aria-disabled", isLocked);
    }
    this.#getButton("undo").setAttribute("aria-disabled", !canUndo);
    this.#getButton("resetText").setAttribute("aria-disabled", !isEdited);
  }

  showProgress(progress) {
    this.#setText("#progress", formatProgress(progress));
    const bar = document.querySelector("#progress-bar");
    bar.max = progress.finishedSeconds + progress.unfinishedSeconds;
    bar.value = progress.finishedSeconds;
  }

  showPlayback({ isPlaying, isLooping, speed, errorMessage }) {
    this.#setText("[data-command=togglePlayback] span", isPlaying ? "Pause" : "Play");
    this.#getButton("toggleLoop").setAttribute("aria-pressed", isLooping);
    this.#setText("#speed", `${speed}×`);
    this.#setText("#playback-error", errorMessage);
  }

  /** Report the outcome of the last action. */
  showMessage(text, { isError = false } = {}) {
    this.#setText("#message", text);
    document.querySelector("#message").classList.toggle("error", isError);
  }

  /** Report a lasting problem at the top of the page. An empty `text` hides it. */
  showWarning(text) {
    this.#setText("#warning", text);
  }

  #getButton(command) {
    return document.querySelector(`[data-command=${command}]`);
  }

  #setText(selector, text) {
    const element = document.querySelector(selector);
    // A screen reader announces every write to a live region.
    if (element.textContent !== text) element.textContent = text;
  }
}
