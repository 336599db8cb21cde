// The stored state of each clip, shared safely between tabs.
/* exported AnswerStore */
"use strict";

/**
 * A clip's state. This and its storage key are a stored format, in which every field is optional.
 *
 * @typedef {object} ClipRecord
 * @property {string} [verdict] A judgement, as the answer file spells it.
 * @property {string} [transcript] Present with the verdict "corrected".
 * @property {string} [transcriber] Who gave the verdict.
 * @property {string} [answeredAt] When, in ISO 8601.
 * @property {string} [draft] Text that was typed, but not saved as an answer.
 */

/**
 * Keeps each ClipRecord under its own key, and writes by compare-and-swap: a write fails if
 * another tab has changed the record since this tab last read it.
 */
class AnswerStore {
  static #KEY_PREFIX = "pyhardmine ";
  /** Called with a clip's id, after a change that another tab made has been read. */
  onExternalChange = () => {};
  #storage;
  #entries = new Map();

  constructor(storage, clipIds) {
    this.#storage = storage;
    for (const clipId of clipIds) this.#cache(clipId, this.#read(clipId));
    window.addEventListener("storage", (event) => {
      const clipId = event.key?.slice(AnswerStore.#KEY_PREFIX.length);
      if (this.#entries.has(clipId)) this.#refresh(clipId);
    });
    // A suspended tab misses storage events.
    document.addEventListener("visibilitychange", () => {
      if (!document.hidden) this.refreshAll();
    });
  }

  /** @returns {ClipRecord} */
  get(clipId) {
    return this.#entries.get(clipId).record;
  }

  /** Replace a clip's record, and return true, unless another tab has changed it. */
  write(clipId, record) {
    if (this.#refresh(clipId)) return false;
    const serialized = JSON.stringify(record);
    const storedValue = serialized === "{}" ? null : serialized;
    this.#storage.write(AnswerStore.#KEY_PREFIX + clipId, storedValue);
    this.#cache(clipId, storedValue);
    return true;
  }

  /** Read every change that other tabs have made. */
  refreshAll() {
    for (const clipId of this.#entries.keys()) this.#refresh(clipId);
  }

  /** Read a clip's record again, and return whether another tab had changed it. */
  #refresh(clipId) {
    const storedValue = this.#read(clipId);
    if (storedValue === this.#entries.get(clipId).storedValue) return false;
    this.#cache(clipId, storedValue);
    this.onExternalChange(clipId);
    return true;
  }

  #read(clipId) {
    return this.#storage.read(AnswerStore.#KEY_PREFIX + clipId);
  }

  #cache(clipId, storedValue) {
    let record;
    try {
      record = JSON.parse(storedValue) ?? {};
    } catch {
      record = {};
    }
    this.#entries.set(clipId, { storedValue, record });
  }
}
