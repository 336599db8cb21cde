// Persistence in localStorage, which a browser may block or fill.
/* exported PersistentStorage, Preferences */
"use strict";

/** localStorage, with a fallback in memory for the values that it rejects. */
class PersistentStorage {
  #unpersistedValues = new Map();
  #onFailure;

  /** @param {() => void} onFailure Called whenever a value could not be persisted. */
  constructor(onFailure) {
    this.#onFailure = onFailure;
  }

  /** Return the string stored under `key`, or null. */
  read(key) {
    if (this.#unpersistedValues.has(key)) return this.#unpersistedValues.get(key);
    try {
      return localStorage.getItem(key);
    } catch {
      return null;
    }
  }

  /** Store a string under `key`. A `value` of null removes the key. */
  write(key, value) {
    try {
      if (value === null) {
        localStorage.removeItem(key);
      } else {
        localStorage.setItem(key, value);
      }
      this.#unpersistedValues.delete(key);
    } catch {
      this.#unpersistedValues.set(key, value);
      this.#onFailure();
    }
  }
}

/** The transcriber's name and playback settings, which belong to no batch. */
class Preferences {
  static #DEFAULTS = { transcriber: "", speed: 1, isLooping: false, rewindSeconds: 2 };
  #storage;

  constructor(storage) {
    this.#storage = storage;
  }

  /** Return a stored value, or the default if there is none of the right type. */
  get(name) {
    const defaultValue = Preferences.#DEFAULTS[name];
    try {
      const value = JSON.parse(this.#storage.read(this.#getKey(name)));
      return typeof value === typeof defaultValue ? value : defaultValue;
    } catch {
      return defaultValue;
    }
  }

  set(name, value) {
    this.#storage.write(this.#getKey(name), JSON.stringify(value));
  }

  #getKey(name) {
    return `pyhardmine-preference ${name}`;
  }
}
