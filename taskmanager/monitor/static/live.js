// Keeps the page current: fetches it again, and changes only what differs, so that focus and selections survive.

const page = document.getElementById("page");
const offline = document.getElementById("offline");
let timer;
let latest = 0;

export async function refresh() {
  const turn = ++latest;
  clearTimeout(timer);
  const fresh = await fetchPage().catch(() => null);
  if (turn !== latest) return;
  offline.hidden = Boolean(fresh);
  if (fresh) {
    patch(page, fresh.getElementById("page"));
    document.title = fresh.title;
  }
  schedule();
}

async function fetchPage() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  return fresh.querySelector("#page[data-refresh]") && fresh;
}

// A hidden tab asks for nothing, so nothing is counted for it.
function schedule() {
  const delay = Number(page.dataset.refresh);
  clearTimeout(timer);
  if (delay && !document.hidden) timer = setTimeout(refresh, delay);
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) {
    old.replaceWith(fresh);
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
  } else {
    patchAttributes(old, fresh);
    const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
    freshes.forEach((child, index) => (olds[index] ? patch(olds[index], child) : old.append(child)));
    olds.slice(freshes.length).forEach((child) => child.remove());
  }
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

document.addEventListener("visibilitychange", schedule);
schedule();
