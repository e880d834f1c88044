// A form with `data-method` is a call of the API. Its fields, and its `data-body`, are the JSON,
// in which a field named `a.b` is nested.
// A `{name}` in its address or `data-team` takes that field instead. `data-then` says what follows:
// `reload`, `refresh`, or an address, in which a `{name}` comes from the answer. An `output` shows
// the answer's field of its name, and the page stays if there is one to read. With `data-watch`, the
// page is refreshed that often, in seconds, until the answer comes.

import { call, complain, withdraw } from "./api.js";
import { refresh } from "./live.js";

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const { method, then, team = "", confirm: question } = form.dataset;
  if (!method) return;
  event.preventDefault();
  if (form.ariaBusy || (question && !confirm(question))) return;

  const action = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const body = bodyOf(form, action);
  const [path, scope] = [action, team].map((pattern) => fill(pattern, body));
  form.ariaBusy = "true";
  withdraw();
  watch(form);
  try {
    await follow(form, then, await call(method, path, body, scope));
  } catch (error) {
    complain(error);
    await refresh(); // a refusal often means that things have moved on
  }
  form.ariaBusy = null;
});

async function watch(form) {
  while (form.dataset.watch) {
    await new Promise((wake) => setTimeout(wake, form.dataset.watch * 1000));
    if (!form.ariaBusy) return;
    await refresh();
  }
}

function bodyOf(form, action) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const field of form.querySelectorAll("input, select, textarea")) {
    const value = field.type === "checkbox" ? field.checked : field.value;
    if (!value || (field.dataset.for ?? action) !== action) continue;
    const [name, inner] = field.name.split(".");
    body[name] = inner ? { ...body[name], [inner]: value } : value;
  }
  return body;
}

// Takes out of `values` each one that it uses.
function fill(pattern, values) {
  return pattern.replace(/\{(\w+)\}/g, (whole, name) => {
    const value = values[name];
    delete values[name];
    return whole === pattern ? value : encodeURIComponent(value);
  });
}

async function follow(form, then, answer) {
  if (then === "reload") return location.reload();
  const outputs = [...form.querySelectorAll("output")];
  const hasNews = outputs.some((output) => answer[output.name]);
  if (then !== "refresh" && !hasNews) return location.assign(fill(then, answer));
  form.reset();
  for (const output of outputs) {
    output.value = answer[output.name] ?? "";
    output.parentElement.hidden = !output.value;
  }
  const failures = answer.items?.filter((each) => each.error) ?? [];
  if (failures.length) complain(new Error(failures.map((each) => each.error).join("\n")));
  await refresh();
}
