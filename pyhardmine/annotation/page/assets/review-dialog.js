// The list of clips, which the transcriber reviews before downloading.
/* exported ReviewDialog */
/* global downloadAnswerFile, formatProgress, getStatus, getText, isFinished, measureProgress */
"use strict";

class ReviewDialog {
  /** Called with the index of the clip that was chosen from the list. */
  onSelectClip = () => {};
  /** Called after the answers are downloaded. */
  onDownload = () => {};
  #dialog = document.querySelector("#review-dialog");
  #list = document.querySelector("#clip-list");
  #filterCheckbox = document.querySelector("#unfinished-only");
  #downloadMessage = document.querySelector("#download-message");
  #batch;
  #store;
  #preferences;

  constructor({ batch, store, preferences }) {
    this.#batch = batch;
    this.#store = store;
    this.#preferences = preferences;
    this.#filterCheckbox.addEventListener("change", () => this.#render());
    this.#list.addEventListener("click", (event) => {
      const button = event.target.closest("button");
      if (button === null) return;
      this.#dialog.close();
      this.onSelectClip(Number(button.value));
    });
    document.querySelector("#download").addEventListener("click", () => this.#download());
    document.querySelector("#close-review").addEventListener("click", () => this.#dialog.close());
  }

  /** Open the dialog, with the clip at `currentIndex` scrolled into view. */
  open(currentIndex) {
    this.#store.refreshAll();
    this.#downloadMessage.textContent = "";
    this.#render();
    this.#dialog.showModal();
    const currentButton = this.#list.querySelector(`[value="${currentIndex}"]`);
    currentButton?.setAttribute("aria-current", "true");
    currentButton?.parentElement.scrollIntoView({ block: "nearest" });
  }

  #download() {
    this.#store.refreshAll();
    this.#renderSummary();
    const transcriber = this.#preferences.get("transcriber");
    const fileName = downloadAnswerFile(this.#batch, this.#store, transcriber);
    this.#downloadMessage.textContent = `Downloaded ${fileName}. Send that file back.`;
    this.onDownload();
  }

  #render() {
    this.#renderSummary();
    const items = document.createDocumentFragment();
    for (const [index, clip] of this.#batch.clips.entries()) {
      const record = this.#store.get(clip.id);
      if (this.#filterCheckbox.checked && isFinished(record)) continue;
      items.append(this.#makeItem(clip, index, record));
    }
    this.#list.replaceChildren(items);
  }

  #renderSummary() {
    const progress = measureProgress(this.#batch.clips, this.#store);
    const counts = progress.unfinishedCountsByStatus;
    let summary = `${formatProgress(progress)}.`;
    if (counts.size > 0) {
      const descriptions = Array.from(counts, ([status, count]) => `${count} ${status}`);
      summary += ` Unfinished: ${descriptions.join(", ")}.`;
    }
    if (counts.has("not saved")) summary += " Text that is not saved is left out of the download.";
    document.querySelector("#review-summary").textContent = summary;
  }

  #makeItem(clip, index, record) {
    const number = this.#makeSpan("number", index + 1);
    const status = this.#makeSpan("status", getStatus(record));
    status.classList.toggle("finished", isFinished(record));
    const text = this.#makeSpan("text", getText(clip, record));
    text.dir = "auto";
    const duration = this.#makeSpan("duration", `${clip.duration.toFixed(1)} s`);

    const button = document.createElement("button");
    button.value = index;
    button.append(number, status, text, duration);
    const item = document.createElement("li");
    item.append(button);
    return item;
  }

  #makeSpan(className, text) {
    const span = document.createElement("span");
    span.className = className;
    span.textContent = text;
    return span;
  }
}
