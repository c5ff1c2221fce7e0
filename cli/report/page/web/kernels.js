// The kernels of an entry, with their measured times and their generated code.

function profileText({ profile }) {
  const dims = Object.entries(profile.dims).map(([name, size]) => `, ${name} = ${size}`).join("");
  const host = plan.summary.target === "cuda" ? "the GPU" : countText(profile.threads, "thread");
  return `Measured: ${secondsText(profile.median_ms / 1000)} a call on ${host}${dims}.`;
}

const timeShare = (step) => (100 * step.milliseconds) / (step.routine.milliseconds || 1);

function timeCell(step) {
  if (step.milliseconds === undefined) return html("span.amount.faint", {}, "not launched");
  const length = (100 * step.milliseconds) / (step.routine.longest || 1);
  const style = "background: linear-gradient(to left, " +
    `color-mix(in srgb, var(--accent) 30%, transparent) ${length}%, transparent 0)`;
  return html("span.amount", { style }, secondsText(step.milliseconds / 1000),
    faint(` ${timeShare(step).toFixed(1)}%`));
}

// The launch is as deep as its place in the program, which means nothing here.
function withoutIndent(code) {
  return code.replace(new RegExp(`^ {${code.search(/\S/)}}`, "gm"), "");
}

function kernelDetails(step, code) {
  const site = code.sites[step.site];
  const listing = (text) => html("pre", {}, highlight(text.trimEnd(), "//"));
  const sharers = code.sites.filter(({ kernel }) => kernel === site.kernel).length;
  const language = plan.summary.target === "cuda" ? "CUDA" : "C";
  return [
    html("h2", {}, stepLabel(step)),
    facts([
      ["step", `${step.number} of ${step.routine.steps.length}, in ${step.routine.label}`],
      step.milliseconds !== undefined && ["measured",
        `${secondsText(step.milliseconds / 1000)} a call, ${timeShare(step).toFixed(1)}% of all ` +
        `kernels' time; launches: ${step.launches}`],
    ]),
    sourceSection(placeOf(step)),
    shortList("Writes", step.writes, bufferLink),
    shortList("Reads", step.reads, bufferLink),
    site.kernel >= 0 && [
      html("h3", {}, `Generated ${language}`, sharers > 1 && `, which ${sharers} kernels share`),
      listing(code.kernels[site.kernel]),
    ],
    html("h3", {}, site.kernel >= 0 ? "Launch" : "Library call"),
    listing(withoutIndent(site.launch)),
  ];
}

class KernelsView {
  constructor() {
    this.code = unpack(plan.code).then(JSON.parse);
    this.list = new Scroller("kernel-list", 26, (step) => this.row(step));
    this.filter = html("input", {
      type: "search", placeholder: "Filter", "aria-label": "Filter", oninput: () => this.fill(),
    });
    this.controls = html("span.bar", { style: "margin: 0" });
    this.caption = html("p.faint");
    this.details = html("aside.card", { id: "kernel" });
    this.element = html("div.split.even", {},
      html("section.card", {},
        html("div.bar", {}, this.controls, html("span.last", {}, this.filter)),
        this.caption, this.list.element),
      this.details);
  }

  start() {
    this.show(plan.routines.find(({ profile }) => profile) ?? fullestRoutine("arena"), true);
  }

  show(routine, isByTime, chosen) {
    Object.assign(this, { routine, isByTime });
    refill(this.controls,
      routineChoices(routine, (other) => this.show(other, isByTime)),
      routine.profile && choices("Order", [[true, "slowest first"], [false, "in order"]], isByTime,
        (other) => this.show(routine, other)));
    this.fill(chosen);
    this.choose(chosen ?? this.list.items[0]);
  }

  fill(chosen) {
    const wanted = this.filter.value.toLowerCase();
    const steps = this.routine.steps.filter((step) => step.site !== undefined &&
      `${stepLabel(step)} ${placeOf(step).place}`.toLowerCase().includes(wanted));
    if (this.isByTime) steps.sort((a, b) => (b.milliseconds ?? 0) - (a.milliseconds ?? 0));
    refill(this.caption, countText(steps.length, "kernel"), ". ",
      this.routine.profile && profileText(this.routine));
    this.list.show(steps, Math.max(steps.indexOf(chosen) - 5, 0));
  }

  row(step) {
    const attributes = {
      title: step.what, "aria-pressed": step === this.chosen, onclick: () => this.choose(step),
    };
    return html("button.kernel-row", attributes,
      html("code.faint", {}, `kernel_${step.site}`), html("code", {}, step.what),
      faint(briefPlace(placeOf(step))), step.routine.profile && timeCell(step));
  }

  async choose(step) {
    this.chosen = step;
    this.list.draw();
    const code = await this.code;
    refill(this.details, this.chosen && kernelDetails(this.chosen, code));
    this.details.scrollTop = 0;
  }

  reveal(step) {
    this.filter.value = "";
    this.show(step.routine, this.isByTime, step);
  }
}
