"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const tabs = all("[role=tab]");
const panelOf = (tab) => document.getElementById(tab.dataset.stage);
const currentPanel = () => document.querySelector("[role=tabpanel]:not([hidden])");
let chosen = null;

// `scrollIntoView` would scroll the notebook around the page too.
function reveal(panel) {
  const line = panel.querySelector(".lit");
  if (line) panel.scrollTop = line.offsetTop - panel.clientHeight / 6;
}

function show(stage) {
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab.dataset.stage === stage);
    panelOf(tab).hidden = tab.dataset.stage !== stage;
  }
  reveal(currentPanel());
}

function choose(number) {
  chosen = number;
  for (const line of all(".lit")) line.classList.remove("lit");
  for (const line of all(`[data-from~="${chosen}"]`)) line.classList.add("lit");
  for (const tab of tabs) tab.lastChild.textContent = chosen === null ? "" : all(".lit", panelOf(tab)).length;
  filter();
}

function filter() {
  document.body.classList.toggle("only", chosen !== null && document.getElementById("only").checked);
}

function pick(target) {
  const line = target.closest("[data-from]");
  if (!line || !getSelection().isCollapsed) return;
  const isSource = line.closest("#source");
  const number = line.dataset.from.split(" ")[0];
  choose(isSource && number === chosen ? null : number);
  if (!isSource) reveal(document.querySelector("#source .code"));
  if (!line.closest("#stages")) reveal(currentPanel());
}

for (const tab of tabs) tab.addEventListener("click", () => show(tab.dataset.stage));
document.getElementById("only").addEventListener("change", () => {
  filter();
  reveal(currentPanel());
});
document.addEventListener("click", (event) => pick(event.target));
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter") pick(event.target);
  if (event.key === "Escape") choose(null);
});
show(document.body.dataset.first);
