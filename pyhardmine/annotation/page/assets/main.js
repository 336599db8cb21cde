// The entry point, which creates the page's components and connects them.
/* global AnswerStore, ClipView, Editor, PersistentStorage, Player, Preferences, ReviewDialog,
   Waveform, Workflow, bindCommands */
"use strict";

const batch = JSON.parse(document.querySelector("#batch-data").textContent);
const view = new ClipView();
view.showWarning("");

const storage = new PersistentStorage(() => {
  view.showWarning("This browser is not keeping your work. Download it before you close the page.");
  window.onbeforeunload = (event) => event.preventDefault();
});
const preferences = new Preferences(storage);
const clipIds = batch.clips.map((clip) => clip.id);
const store = new AnswerStore(storage, clipIds);
const player = new Player(document.querySelector("audio"), preferences);
const editor = new Editor();
const waveform = new Waveform();
const workflow = new Workflow({ batch, store, preferences, player, editor, waveform, view });
const reviewDialog = new ReviewDialog({ batch, store, preferences });
const instructionsDialog = document.querySelector("#instructions-dialog");
const transcriberInputs = document.querySelectorAll(".transcriber");
const rewindSelect = document.querySelector("#rewind-seconds");
let animationFrameId;

const COMMANDS = {
  save: () => workflow.save(),
  accept: () => workflow.accept(),
  reject: () => workflow.reject(),
  markNoSpeech: () => workflow.markUnusable("no speech"),
  markUnintelligible: () => workflow.markUnusable("unintelligible"),
  skip: () => workflow.skip(),
  resetText: () => workflow.resetText(),
  undo: () => workflow.undo(),
  previous: () => workflow.goTo(workflow.index - 1),
  next: () => workflow.goTo(workflow.index + 1),
  togglePlayback: () => player.togglePlayback(),
  rewind: () => player.rewind(),
  playContext: () => player.playContext(),
  toggleLoop: () => player.toggleLoop(),
  slowDown: () => player.changeSpeed(-1),
  speedUp: () => player.changeSpeed(1),
  openInstructions: () => {
    prepareForDialog();
    instructionsDialog.showModal();
  },
  openReview: () => {
    prepareForDialog();
    reviewDialog.open(workflow.index);
  },
};

function runCommand(name) {
  editor.commitComposition();
  COMMANDS[name]();
  editor.restoreFocus();
}

function prepareForDialog() {
  player.pause();
  for (const input of transcriberInputs) input.value = preferences.get("transcriber");
  rewindSelect.value = preferences.get("rewindSeconds");
}

/** Show the player's state, and do so again on every frame while it plays. */
function renderPlayback() {
  view.showPlayback(player);
  waveform.showPosition(player.position);
  cancelAnimationFrame(animationFrameId);
  if (player.isPlaying) animationFrameId = requestAnimationFrame(renderPlayback);
}

store.onExternalChange = (clipId) => workflow.handleExternalChange(clipId);
player.onChange = renderPlayback;
editor.onInput = () => workflow.storeDraft();
editor.onLineBreak = () => runCommand("save");
waveform.onSeek = (position) => player.playFrom(position);
reviewDialog.onSelectClip = (index) => workflow.goToFromDialog(index);
reviewDialog.onDownload = () => workflow.clearUndoStack();
bindCommands(runCommand);

for (const input of transcriberInputs) {
  input.addEventListener("input", () => preferences.set("transcriber", input.value.trim()));
}
rewindSelect.addEventListener("change", () => {
  preferences.set("rewindSeconds", Number(rewindSelect.value));
});
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => editor.restoreFocus());
}
// Browsers allow sound only after a click or a typed key, which submitting this dialog provides.
instructionsDialog.addEventListener("submit", (event) => {
  event.preventDefault();
  instructionsDialog.close();
  editor.restoreFocus();
  player.play();
});

renderPlayback();
runCommand("openInstructions");
