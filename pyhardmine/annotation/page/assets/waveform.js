// The waveform of a clip inside its context, with the clip's boundaries and the playhead.
/* exported Waveform */
"use strict";

class Waveform {
  static #MAX_PEAK_VALUE = 255;
  /** Called with the position that was clicked, in seconds from the start of the context. */
  onSeek = () => {};
  #element = document.querySelector("#waveform");
  #clip;

  constructor() {
    this.#element.addEventListener("click", (event) => {
      const { left, width } = this.#element.getBoundingClientRect();
      this.onSeek(((event.clientX - left) / width) * this.#clip.contextDuration);
    });
  }

  showClip(clip) {
    this.#clip = clip;
    const region = document.querySelector("#clip-region");
    region.style.left = this.#formatPercentage(clip.contextStart);
    region.style.width = this.#formatPercentage(clip.duration);

    // One vertical stroke for each peak, mirrored about y = 0. Silence is a thin line.
    const peaks = Array.from(atob(clip.peaks), (character) => Math.max(3, character.charCodeAt(0)));
    const strokes = peaks.map((peak, index) => `M${index + 0.5} ${-peak}V${peak}`);
    const limit = Waveform.#MAX_PEAK_VALUE;
    const svg = this.#element.querySelector("svg");
    svg.setAttribute("viewBox", `0 ${-limit} ${peaks.length} ${2 * limit}`);
    svg.querySelector("path").setAttribute("d", strokes.join(""));
  }

  /** @param {number} position In seconds from the start of the context. */
  showPosition(position) {
    const offset = this.#formatPercentage(position);
    document.querySelector("#playhead").style.transform = `translateX(${offset})`;
    const label = document.querySelector("#position");
    const description = this.#describePosition(position);
    if (label.textContent !== description) label.textContent = description;
  }

  #describePosition(position) {
    const { contextStart, duration } = this.#clip;
    const toleranceSeconds = 0.01;
    const clipPosition = position - contextStart;
    if (clipPosition < -toleranceSeconds) return "Before the clip";
    if (clipPosition > duration + toleranceSeconds) return "After the clip";
    return `${Math.abs(clipPosition).toFixed(1)} of ${duration.toFixed(1)} s`;
  }

  #formatPercentage(seconds) {
    return `${(100 * seconds) / this.#clip.contextDuration}%`;
  }
}
