// The rules for answering: what each action stores, when it is refused, and how it is undone.
/* exported Workflow */
/* global getShortcutLabel, getStatus, getText, isFinished, measureProgress, normalizeText */
"use strict";

class Workflow {
  // After an answer, further answers are ignored for the length of a double click.
  static #LOCK_MILLISECONDS = 500;
  #batch;
  #store;
  #preferences;
  #player;
  #editor;
  #waveform;
  #view;
  #index = 0;
  #lockTimer = null;
  /** Entries of { index, record }: a clip, and its record before an action. The newest is last. */
  #undoStack = [];

  constructor({ batch, store, preferences, player, editor, waveform, view }) {
    this.#batch = batch;
    this.#store = store;
    this.#preferences = preferences;
    this.#player = player;
    this.#editor = editor;
    this.#waveform = waveform;
    this.#view = view;
    this.#showClip(this.#findPendingIndex(0) ?? 0);
  }

  get index() {
    return this.#index;
  }

  /** Show and play the clip at `index`, if there is one. */
  goTo(index) {
    if (index < 0 || index >= this.#batch.clips.length) return;
    this.#view.showMessage("");
    this.#showClip(index);
    this.#player.play();
  }

  /** Go to a clip from a dialog, through which a double click could reach an answer button. */
  goToFromDialog(index) {
    this.#lockAnswers();
    this.goTo(index);
  }

  /** Store the text box's content, which is not an answer until it is saved. */
  storeDraft() {
    const savedRecord = { ...this.#record, draft: undefined };
    const savedText = normalizeText(getText(this.#clip, savedRecord));
    const draft = normalizeText(this.#editor.text) === savedText ? undefined : this.#editor.text;
    if (this.#store.write(this.#clip.id, { ...savedRecord, draft })) this.#renderState();
  }

  /** Save a correction. An unedited hypothesis is not accepted, since Enter is pressed by habit. */
  save() {
    if (this.#isEdited()) {
      this.accept();
    } else {
      const shortcut = getShortcutLabel("accept");
      this.#showError(`The text is unchanged. If it is exact, answer Right (${shortcut}).`);
    }
  }

  /** Answer with the text in the box: "corrected" if it was edited, and otherwise "right". */
  accept() {
    const transcript = normalizeText(this.#editor.text);
    if (transcript === "") {
      this.#showError("The text is empty. Type the words, or answer No speech.");
    } else if (this.#isEdited()) {
      this.#submit({ verdict: "corrected", transcript });
    } else {
      this.#submit({ verdict: "right" });
    }
  }

  /** Answer "wrong", with the correction if one was typed. */
  reject() {
    if (this.#isEdited() && normalizeText(this.#editor.text) !== "") {
      this.accept();
    } else if (this.#batch.isTranscription) {
      this.#showError("Correct the text, and then save it.");
    } else {
      this.#submit({ verdict: "wrong" });
    }
  }

  /** Answer "no speech" or "unintelligible". */
  markUnusable(verdict) {
    this.#submit({ verdict });
  }

  /** Leave the clip unfinished, keeping whatever was typed. */
  skip() {
    this.#submit({ verdict: "skipped", draft: this.#isEdited() ? this.#editor.text : undefined });
  }

  /** Put the hypothesis back into the text box. */
  resetText() {
    if (!this.#isEdited()) return;
    this.#undoStack.push({ index: this.#index, record: this.#record });
    this.#editor.setText(this.#clip.words.join(" "));
    this.storeDraft();
  }

  /** Revert the last answer or reset, and return to its clip with the text that it had. */
  undo() {
    const entry = this.#undoStack.pop();
    if (entry === undefined) return;
    const clipNumber = entry.index + 1;
    if (this.#store.write(this.#batch.clips[entry.index].id, entry.record)) {
      this.goTo(entry.index);
      this.#view.showMessage(`Undone. Clip ${clipNumber}: ${getStatus(entry.record)}.`);
    } else {
      this.#showError(`Clip ${clipNumber} was changed in another tab, so nothing was undone.`);
    }
  }

  /** Forget the undo history, so that no answer older than a downloaded one can replace it. */
  clearUndoStack() {
    this.#undoStack = [];
    this.#renderState();
  }

  /** Show a change that another tab made to a clip. */
  handleExternalChange(clipId) {
    if (this.#undoStack.some(({ index }) => this.#batch.clips[index].id === clipId)) {
      this.#undoStack = [];
    }
    if (clipId === this.#clip.id) {
      this.#editor.setText(getText(this.#clip, this.#record));
      this.#showError("This clip was changed in another tab. That newer work is shown here.");
    }
    this.#renderState();
  }

  get #clip() {
    return this.#batch.clips[this.#index];
  }

  get #record() {
    return this.#store.get(this.#clip.id);
  }

  #isEdited() {
    return normalizeText(this.#editor.text) !== normalizeText(this.#clip.words.join(" "));
  }

  /** Return whether enough of the clip was played to give `verdict`. */
  #isPlayedEnough(verdict) {
    const wasAnswered = ![undefined, "skipped"].includes(this.#record.verdict);
    if (verdict === "skipped" || wasAnswered) return true;
    // The first error shows that a hypothesis is wrong.
    return verdict === "wrong" ? this.#player.hasStartedClip() : this.#player.hasCompletedClip();
  }

  #submit(answer) {
    if (this.#lockTimer !== null) return;
    if (!this.#isPlayedEnough(answer.verdict)) {
      this.#showError("Not saved. Listen to the end of the clip, and then answer.");
      if (!this.#player.isPlaying) this.#player.togglePlayback();
      return;
    }
    const index = this.#index;
    const previousRecord = this.#record;
    const isWritten = this.#store.write(this.#clip.id, this.#makeRecord(answer));
    this.#lockAnswers();
    if (!isWritten) return;
    this.#undoStack.push({ index, record: previousRecord });

    let message = `Clip ${index + 1}: ${answer.verdict}.`;
    const nextIndex = this.#findPendingIndex(index + 1);
    if (nextIndex === undefined) {
      this.#showClip(index);
      message += ` ${this.#describeEndOfBatch()}`;
    } else {
      this.goTo(nextIndex);
    }
    this.#view.showMessage(message);
  }

  /** Add the transcriber and the time to an answer. A repeated answer keeps its first ones. */
  #makeRecord(answer) {
    const record = this.#record;
    if (answer.verdict === record.verdict && answer.transcript === record.transcript) {
      return { ...record, draft: answer.draft };
    }
    const transcriber = this.#preferences.get("transcriber");
    return { ...answer, transcriber, answeredAt: new Date().toISOString() };
  }

  #lockAnswers() {
    clearTimeout(this.#lockTimer);
    this.#lockTimer = setTimeout(() => {
      this.#lockTimer = null;
      this.#renderState();
    }, Workflow.#LOCK_MILLISECONDS);
    this.#renderState();
  }

  /** Return the first clip from `startIndex` on that is neither finished nor skipped, if any. */
  #findPendingIndex(startIndex) {
    for (let index = startIndex; index < this.#batch.clips.length; index++) {
      const record = this.#store.get(this.#batch.clips[index].id);
      if (!isFinished(record) && record.verdict !== "skipped") return index;
    }
    return undefined;
  }

  #describeEndOfBatch() {
    const { clipCount, finishedCount } = measureProgress(this.#batch.clips, this.#store);
    if (finishedCount === clipCount) return "Every clip is done. Review and download the answers.";
    return `End of the batch, with ${clipCount - finishedCount} unfinished. Review lists them.`;
  }

  #showError(message) {
    this.#view.showMessage(message, { isError: true });
  }

  #showClip(index) {
    this.#index = index;
    this.#view.showClip(this.#clip, index, this.#batch.clips.length);
    this.#waveform.showClip(this.#clip);
    this.#editor.setText(getText(this.#clip, this.#record));
    this.#player.load(this.#clip);
    this.#renderState();
  }

  #renderState() {
    this.#view.showProgress(measureProgress(this.#batch.clips, this.#store));
    this.#view.showState(this.#record, {
      isEdited: this.#isEdited(),
      isLocked: this.#lockTimer !== null,
      canUndo: this.#undoStack.length > 0,
    });
  }
}
