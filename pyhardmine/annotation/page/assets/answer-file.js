// The CSV file that the transcriber sends back. Its name and its columns are a stored format.
/* exported downloadAnswerFile */
"use strict";

const ANSWER_COLUMNS = ["id", "judgement", "transcript", "transcriber", "answered_at"];
// Excel needs it to detect UTF-8.
const BYTE_ORDER_MARK = "\ufeff";

/** Quote a cell. A leading apostrophe keeps a spreadsheet from evaluating it as a formula. */
function formatCell(text) {
  const escapedText = text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""');
  return `"${escapedText}"`;
}

/** Return a clip's cells. A draft is never exported. */
function makeAnswerRow(clipId, record, defaultTranscriber) {
  if (record.verdict === undefined) return [clipId, "", "", "", ""];
  return [
    clipId,
    record.verdict,
    record.transcript ?? "",
    record.transcriber || defaultTranscriber,
    record.answeredAt ?? "",
  ];
}

/**
 * Download one row for each clip of `batch`, and return the file's name.
 *
 * @param {string} defaultTranscriber For the answers that were given before a name was entered.
 */
function downloadAnswerFile(batch, store, defaultTranscriber) {
  const rows = batch.clips.map(({ id }) => makeAnswerRow(id, store.get(id), defaultTranscriber));
  const lines = [ANSWER_COLUMNS, ...rows].map((row) => `${row.map(formatCell).join(",")}\r\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" }));
  link.download = `${batch.name}-answers.csv`;
  link.click();
  return link.download;
}
