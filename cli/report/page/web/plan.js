// The plan, whose form cli/report/page/describe.h gives, with what the views look up in it.

const plan = JSON.parse(document.getElementById("data").textContent);
const HUES = 10;
const hue = (number) => `var(--hue${number % HUES})`;
const NOWHERE = { place: "", text: "", caller: -1 };
const placeOf = (thing) => plan.places[thing.place] ?? NOWHERE;
const placeNamed = new Map(plan.places.map((place) => [place.place, place]));
const bySize = (a, b) => b.bytes - a.bytes;

// Replaces positions by what they stand for, and gives each buffer the steps that use it.
function linkPlan() {
  const bufferAt = (position) => plan.buffers[position];
  plan.buffers.forEach((buffer, position) =>
    Object.assign(buffer, { position, readers: [], writers: [] }));
  for (const routine of plan.routines) {
    routine.label = routine.is_entry ? routine.name : `first value of ${routine.name}`;
    routine.buffers = routine.buffers.map(bufferAt);
    routine.buffers.forEach((buffer) => (buffer.routine = routine));
    routine.profile = routine.is_entry && plan.profiles.find(({ entry }) => entry === routine.name);
    const times = new Map((routine.profile?.sites ?? []).map(([site, ...time]) => [site, time]));
    routine.steps.forEach((step, at) => {
      const [milliseconds, launches] = times.get(step.site) ?? [];
      Object.assign(step, { routine, number: at + 1, milliseconds, launches });
      step.reads = [...new Set(step.reads)].map(bufferAt);
      step.writes = [...new Set(step.writes)].map(bufferAt);
      step.reads.forEach((buffer) => buffer.readers.push(step));
      step.writes.forEach((buffer) => buffer.writers.push(step));
    });
    routine.milliseconds = routine.steps.reduce((sum, step) => sum + (step.milliseconds ?? 0), 0);
    routine.longest =
      routine.steps.reduce((most, step) => Math.max(most, step.milliseconds ?? 0), 0);
  }
}

// Buffers of one source line share a colour. The lines that hold most get distinct ones.
function colourBuffers() {
  const weights = new Map();
  for (const buffer of plan.buffers) {
    const { place } = placeOf(buffer);
    const steps = buffer.role === "arena" ? buffer.last - buffer.first + 1 : 0;
    weights.set(place, (weights.get(place) ?? 0) + buffer.bytes * steps);
  }
  const ranked = [...weights].sort((a, b) => b[1] - a[1]);
  const ranks = new Map(ranked.map(([place], rank) => [place, rank]));
  plan.buffers.forEach((buffer) => (buffer.colour = hue(ranks.get(placeOf(buffer).place))));
}

linkPlan();
colourBuffers();

const extentOf = (routine, space) => routine.spaces[space]?.extent ?? 0;

function fullestRoutine(space) {
  return plan.routines.reduce((a, b) => (extentOf(b, space) > extentOf(a, space) ? b : a));
}

function routineChoices(current, choose) {
  const options = plan.routines.map((routine) => [routine, routine.label]);
  return choices("Entry", options, current, choose);
}

const briefPlace = (place) => place.place.replace(/^.*\//, "");
const bufferLabel = (buffer) => `${buffer.name}: ${buffer.type}`;
const stepLabel = (step) => ("site" in step ? `kernel_${step.site}: ${step.what}` : step.what);

function sourceLine(place) {
  return html("div.source", { title: place.place },
    faint(briefPlace(place)), html("code", {}, place.text));
}

// The line, and the calls that led to it.
function sourceSection(place) {
  const callers = [];
  for (let at = place.caller; at >= 0; at = plan.places[at].caller) callers.push(plan.places[at]);
  return place !== NOWHERE && [
    html("h3", {}, "Source"), sourceLine(place),
    callers.length > 0 && [html("h3", {}, "Called from"), callers.map(sourceLine)],
  ];
}

function bufferLink(buffer) {
  return link(() => openTab("memory").reveal(buffer), html("code", {}, bufferLabel(buffer)));
}

function stepLink(step) {
  const label = stepLabel(step);
  return step.site === undefined ? label : link(() => openTab("kernels").reveal(step), label);
}

// A heading and its first few items, or nothing if there are none.
function shortList(title, items, show) {
  const box = html("div");
  const fill = (count) => refill(box,
    items.slice(0, count).map((item) => html("span.item", {}, show(item))),
    count < items.length && link(() => fill(count * 10), `${items.length - count} more`));
  return items.length > 0 && [html("h3", {}, title), fill(4)];
}
