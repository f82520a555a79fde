// The buttons, the selection and signing in.

import { refresh } from "./live.js";

const toast = document.getElementById("toast");
const dialog = document.querySelector("dialog");
const all = (selector) => [...document.querySelectorAll(selector)];
const selectedIds = () => all("[name=id]:checked").map((box) => Number(box.value));
let toastTimer;

function say(text, { bad = false, stays = false } = {}) {
  Object.assign(toast, { textContent: text, hidden: false });
  toast.classList.toggle("bad", bad);
  clearTimeout(toastTimer);
  if (!stays) toastTimer = setTimeout(() => (toast.hidden = true), bad ? 12000 : 6000);
}

// Resolves to what was typed, or to null if the question was dismissed.
function ask(button) {
  const input = dialog.querySelector("input");
  dialog.querySelector("h2").textContent = button.dataset.question;
  dialog.querySelector("label").hidden = !button.dataset.field;
  dialog.querySelector("label span").textContent = button.dataset.prompt;
  dialog.querySelector("#confirm").textContent = button.textContent;
  dialog.querySelector("#confirm").classList.toggle("danger", button.classList.contains("danger"));
  input.value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? input.value.trim() : null);
  });
}

function describe({ skipped = [], ...counts }) {
  const [[verb, count]] = Object.entries(counts);
  const noun = ["paused", "resumed"].includes(verb) ? "channel" : "message";
  const done = `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"} ${verb}.`;
  if (skipped.length) return `${done} ${skipped.length} left alone: a message with the same key is live.`;
  if (count || noun === "channel") return done;
  return `${done} ${verb === "replayed" ? "Only dead and retrying ones can be." : "Running ones are left alone."}`;
}

async function change(button) {
  // Read before asking: the page may be refreshed behind the question.
  const { post, question, field } = button.dataset;
  const body = "selected" in button.dataset ? { ids: selectedIds() } : JSON.parse(button.dataset.arguments);
  const answer = question ? await ask(button) : "";
  if (answer === null) return;
  if (field && answer) body[field] = answer;
  say("Working…", { stays: true });
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(post, { method: "POST", headers, body: JSON.stringify(body) });
    const result = await response.json();
    if (!response.ok) return say(result.error, { bad: true });
    say(describe(result));
  } catch {
    return say("The monitor gave no answer, so the change may or may not have been made.", { bad: true });
  }
  select(false);
  await refresh();
}

function select(checked) {
  for (const box of all("[name=id], #pick-all")) box.checked = checked;
  enableButtons();
}

function enableButtons() {
  const none = !selectedIds().length;
  for (const button of all("[data-selected]")) button.disabled = none;
}

async function signIn(form) {
  const headers = { Authorization: `Bearer ${form.elements.token.value.trim()}` };
  const response = await fetch(form.action, { method: "POST", headers }).catch(() => null);
  if (!response?.ok) return say("That token was not accepted.", { bad: true });
  const address = new URL(location.href);
  address.searchParams.delete("token");
  address.hash = "";
  location.replace(address);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-post]")) change(target);
  if (target.id === "cancel") dialog.close();
});

document.addEventListener("change", ({ target }) => (target.id === "pick-all" ? select(target.checked) : enableButtons()));

document.addEventListener("submit", (event) => {
  if (!event.target.matches("#sign-in")) return;
  event.preventDefault();
  signIn(event.target);
});

window.addEventListener("pageshow", enableButtons);
document.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
