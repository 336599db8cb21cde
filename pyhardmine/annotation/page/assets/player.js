// Playback of a clip, alone or with its context.
/* exported Player */
"use strict";

/**
 * Plays one of a clip's two files. The clip has its own file so that playback stops exactly at its
 * boundary. Every position is in seconds from the start of the context audio.
 */
class Player {
  static #SPEEDS = [0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2];
  // A clip usually ends in a short silence, which a fast transcriber does not wait for.
  static #END_TOLERANCE_SECONDS = 0.25;
  /** Called when the position, the playing state, a setting or the error changes. */
  onChange = () => {};
  #audio;
  #preferences;
  #clip;
  #isContextLoaded = false;
  #isBlocked = false;
  #startedClipIds = new Set();
  #completedClipIds = new Set();

  constructor(audio, preferences) {
    this.#audio = audio;
    this.#preferences = preferences;
    this.#applySpeed();
    for (const eventName of ["play", "pause", "seeked", "timeupdate", "error"]) {
      audio.addEventListener(eventName, () => this.onChange());
    }
    audio.addEventListener("ended", () => {
      this.#recordPlayback();
      if (this.isLooping) this.play();
    });
  }

  get isPlaying() {
    return !this.#audio.paused && !this.#audio.ended && !this.#isFileUnreadable();
  }

  /** Why there is no sound, or "" if nothing is known to be wrong. */
  get errorMessage() {
    const path = this.#audio.getAttribute("src");
    if (this.#isFileUnreadable()) {
      return `${path} cannot be read. Unpack the whole folder, and open the page from it.`;
    }
    if (this.#audio.error !== null) return `No sound from ${path}. Check the speakers.`;
    return this.#isBlocked ? "Click Play to allow sound on this page." : "";
  }

  get isLooping() {
    return this.#preferences.get("isLooping");
  }

  get speed() {
    return this.#audio.defaultPlaybackRate;
  }

  get position() {
    return this.#getFileStart() + this.#audio.currentTime;
  }

  /** Return whether any of the current clip has been played since the page was opened. */
  hasStartedClip() {
    this.#recordPlayback();
    return this.#startedClipIds.has(this.#clip.id);
  }

  /** Return whether the current clip has been played to its end since the page was opened. */
  hasCompletedClip() {
    this.#recordPlayback();
    return this.#completedClipIds.has(this.#clip.id);
  }

  /** Stop playing, and move to the start of `clip`. */
  load(clip) {
    this.#recordPlayback();
    this.#clip = clip;
    this.#isContextLoaded = false;
    this.#audio.src = clip.audioPath;
    this.onChange();
  }

  async play() {
    this.#isBlocked = false;
    try {
      await this.#audio.play();
    } catch (error) {
      // Any other rejection is an interruption, or a failure that `audio.error` describes.
      this.#isBlocked = error.name === "NotAllowedError";
      this.onChange();
    }
  }

  pause() {
    this.#audio.pause();
  }

  /** Pause or resume. After the end of either file, play the clip alone from its start. */
  togglePlayback() {
    if (this.isPlaying) {
      this.pause();
    } else if (this.#audio.ended) {
      this.playFrom(this.#clip.contextStart);
    } else {
      this.play();
    }
  }

  playContext() {
    this.#seekAndPlay(0, { withContext: true });
  }

  /** Play to the end of the clip from a `position` inside it, or else to the end of the context. */
  playFrom(position) {
    const { contextStart, duration } = this.#clip;
    const isInsideClip = position >= contextStart && position < contextStart + duration;
    this.#seekAndPlay(position, { withContext: !isInsideClip });
  }

  rewind() {
    const position = this.position - this.#preferences.get("rewindSeconds");
    this.#seekAndPlay(position, { withContext: this.#isContextLoaded });
  }

  toggleLoop() {
    this.#preferences.set("isLooping", !this.isLooping);
    if (this.isLooping && !this.isPlaying) this.togglePlayback();
    this.onChange();
  }

  /** Select the next higher speed if `direction` is 1, and the next lower if it is -1. */
  changeSpeed(direction) {
    const speed = Player.#SPEEDS[Player.#SPEEDS.indexOf(this.speed) + direction];
    if (speed === undefined) return;
    this.#preferences.set("speed", speed);
    this.#applySpeed();
    this.onChange();
  }

  #applySpeed() {
    const storedSpeed = this.#preferences.get("speed");
    const speed = Player.#SPEEDS.includes(storedSpeed) ? storedSpeed : 1;
    // Loading a file resets playbackRate to defaultPlaybackRate.
    this.#audio.defaultPlaybackRate = speed;
    this.#audio.playbackRate = speed;
  }

  #isFileUnreadable() {
    return this.#audio.error?.code === MediaError.MEDIA_ERR_SRC_NOT_SUPPORTED;
  }

  #getFileStart() {
    return this.#isContextLoaded ? 0 : this.#clip.contextStart;
  }

  #seekAndPlay(position, { withContext }) {
    this.#recordPlayback();
    if (withContext !== this.#isContextLoaded) {
      this.#isContextLoaded = withContext;
      this.#audio.src = withContext ? this.#clip.contextPath : this.#clip.audioPath;
    }
    this.#audio.currentTime = Math.max(0, position - this.#getFileStart());
    this.play();
  }

  /** Note how much of the clip has been played. Loading another file discards `audio.played`. */
  #recordPlayback() {
    const ranges = this.#audio.played;
    for (let index = 0; index < ranges.length; index++) {
      const clipStart = this.#clip.contextStart - this.#getFileStart();
      const clipEnd = clipStart + this.#clip.duration;
      if (ranges.end(index) <= clipStart || ranges.start(index) >= clipEnd) continue;
      this.#startedClipIds.add(this.#clip.id);
      if (ranges.end(index) >= clipEnd - Player.#END_TOLERANCE_SECONDS) {
        this.#completedClipIds.add(this.#clip.id);
      }
    }
  }
}
