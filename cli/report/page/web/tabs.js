// The tabs. A view is made when it is first opened, and the address's fragment names the open one.

const TABS = [
  { name: "memory", label: "Memory", View: MemoryView },
  { name: "moves", label: "Moves", View: MovesView, count: plan.summary.moves.length },
  { name: "exchanges", label: "Exchanges", View: ExchangesView,
    count: plan.summary.exchanges.length },
  { name: "kernels", label: "Kernels", View: KernelsView, count: plan.summary.kernels },
  { name: "passes", label: "Passes", View: PassesView },
].filter(({ name, count }) => name !== "exchanges" || count > 0);

function openTab(name) {
  const tab = TABS.find((other) => other.name === name) ?? TABS[0];
  const isNew = !tab.view;
  if (isNew) {
    tab.view = new tab.View();
    tab.view.element.id = `${tab.name}-view`;
    document.getElementById("views").append(tab.view.element);
  }
  for (const other of TABS) {
    other.button.setAttribute("aria-selected", other === tab);
    if (other.view) other.view.element.hidden = other !== tab;
  }
  if (isNew) tab.view.start?.();
  if (name && location.hash !== `#${tab.name}`) location.hash = tab.name;
  return tab.view;
}

function showTabs() {
  for (const tab of TABS) {
    tab.button = html("button",
      { role: "tab", "data-tab": tab.name, onclick: () => openTab(tab.name) },
      tab.label, tab.count > 0 && html("small.faint", {}, ` ${tab.count}`));
  }
  refill(document.getElementById("tabs"), TABS.map(({ button }) => button));
  const follow = () => openTab(location.hash.slice(1));
  addEventListener("hashchange", follow);
  follow();
}

showSummary();
showTabs();
