// Compares two dumps line by line, in about n log n however much differs.
//
// Lines that both sides have equally often are paired in their order, and the longest run of pairs
// that do not cross is kept. The gaps between those are compared in the same way.

// A dump numbers its values afresh, so one new value would change every line after it. Lines are
// therefore compared without those numbers, and without their indentation.
function lineKey(line) {
  return line.trim()
    .replace(/\bt\d+\b/g, "t")
    .replace(/(?:_\d+|@\d+)+\b/g, "")
    .replace(/\s+/g, " ");
}

function positionsByKey(keys, start, end) {
  const positions = new Map();
  for (let at = start; at < end; at++) {
    const known = positions.get(keys[at]);
    if (known) known.push(at);
    else positions.set(keys[at], [at]);
  }
  return positions;
}

// Pairs of an old and a new position, in the order of the old. Where no line is equally frequent,
// any that both sides have will do.
function candidatePairs(olds, news) {
  const shared = [...olds].filter(([key]) => news.has(key));
  const balanced = shared.filter(([key, positions]) => news.get(key).length === positions.length);
  return (balanced.length > 0 ? balanced : shared)
    .flatMap(([key, positions]) =>
      positions.slice(0, news.get(key).length).map((old, at) => [old, news.get(key)[at]]))
    .sort((a, b) => a[0] - b[0]);
}

// The longest subsequence whose new positions rise too.
function longestRun(pairs) {
  const ends = []; // For each length, the run that ends lowest.
  for (const pair of pairs) {
    let [low, high] = [0, ends.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (ends[middle].pair[1] < pair[1]) low = middle + 1;
      else high = middle;
    }
    ends[low] = { pair, before: ends[low - 1] };
  }
  const run = [];
  for (let end = ends.at(-1); end; end = end.before) run.push(end.pair);
  return run.reverse();
}

// For each new line, the old one that it is, or -1.
function matchLines(olds, news) {
  const matches = new Int32Array(news.length).fill(-1);
  const gaps = [[0, olds.length, 0, news.length]];
  while (gaps.length > 0) {
    let [oldAt, oldEnd, newAt, newEnd] = gaps.pop();
    const isOpen = () => oldAt < oldEnd && newAt < newEnd;
    while (isOpen() && olds[oldAt] === news[newAt]) matches[newAt++] = oldAt++;
    while (isOpen() && olds[oldEnd - 1] === news[newEnd - 1]) matches[--newEnd] = --oldEnd;
    if (!isOpen()) continue;
    const run = longestRun(
      candidatePairs(positionsByKey(olds, oldAt, oldEnd), positionsByKey(news, newAt, newEnd)));
    for (const [old, fresh] of run) {
      matches[fresh] = old;
      gaps.push([oldAt, old, newAt, fresh]);
      [oldAt, newAt] = [old + 1, fresh + 1];
    }
    if (run.length > 0) gaps.push([oldAt, oldEnd, newAt, newEnd]);
  }
  return matches;
}

// Rows with a `kind` (same, added or removed), a `text`, and a line `number` unless removed.
function difference(oldLines, newLines) {
  const matches = matchLines(oldLines.map(lineKey), newLines.map(lineKey));
  const rows = [];
  let [oldAt, newAt] = [0, 0];
  const advance = (oldEnd, newEnd) => {
    while (oldAt < oldEnd) rows.push({ kind: "removed", text: oldLines[oldAt++] });
    while (newAt < newEnd) rows.push({ kind: "added", text: newLines[newAt], number: ++newAt });
  };
  matches.forEach((old, at) => {
    if (old < 0) return;
    advance(old, at);
    rows.push({ kind: "same", text: newLines[at], number: ++newAt });
    oldAt++;
  });
  advance(oldLines.length, newLines.length);
  return rows;
}
