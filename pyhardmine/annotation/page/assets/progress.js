// Which clips are finished, and how much audio they hold.
/* exported getStatus, isFinished, getText, measureProgress, formatProgress */
"use strict";

/** Return a ClipRecord's verdict, "not saved" if it has a draft, or "not done". */
function getStatus(record) {
  if (record.draft !== undefined && record.verdict !== "skipped") return "not saved";
  return record.verdict ?? "not done";
}

function isFinished(record) {
  return !["not done", "not saved", "skipped"].includes(getStatus(record));
}

/** Return a clip's latest text: its draft, its saved transcript or its hypothesis. */
function getText(clip, record) {
  return record.draft ?? record.transcript ?? clip.words.join(" ");
}

/** Count the finished and unfinished clips, and their seconds of audio. */
function measureProgress(clips, store) {
  const progress = {
    clipCount: clips.length,
    finishedCount: 0,
    finishedSeconds: 0,
    unfinishedSeconds: 0,
    unfinishedCountsByStatus: new Map(),
  };
  const counts = progress.unfinishedCountsByStatus;
  for (const clip of clips) {
    const record = store.get(clip.id);
    if (isFinished(record)) {
      progress.finishedCount += 1;
      progress.finishedSeconds += clip.duration;
    } else {
      const status = getStatus(record);
      counts.set(status, (counts.get(status) ?? 0) + 1);
      progress.unfinishedSeconds += clip.duration;
    }
  }
  return progress;
}

function formatMinutes(seconds) {
  const roundedSeconds = Math.round(seconds);
  const minutes = Math.floor(roundedSeconds / 60);
  return `${minutes}:${String(roundedSeconds % 60).padStart(2, "0")} min`;
}

/** Describe the result of `measureProgress` in one line. */
function formatProgress(progress) {
  const finished = formatMinutes(progress.finishedSeconds);
  const unfinished = formatMinutes(progress.unfinishedSeconds);
  const clipCounts = `${progress.finishedCount} of ${progress.clipCount} clips`;
  return `${clipCounts} · ${finished} done, ${unfinished} left`;
}
