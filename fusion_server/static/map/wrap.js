// Breaking a label into lines.

const letters = new Intl.Segmenter(undefined, { granularity: "grapheme" });

/**
 * Return lines that are no wider than `most` pixels in the context's font. They break after spaces and hyphens.
 * With `withinWords`, a word that is too long breaks between letters as a reader sees them, so an emoji stays whole.
 */
export function wrap(context, text, most, withinWords) {
  const fits = (line) => context.measureText(line.trimEnd()).width <= most;
  if (fits(text)) return [text];
  const split = (word) =>
    fits(word) || !withinWords ? [word] : Array.from(letters.segment(word), ({ segment }) => segment);
  const lines = [""];
  for (const piece of text.split(/(?<=[ -])/).flatMap(split)) {
    if (!lines.at(-1) || fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines.map((line) => line.trimEnd());
}
