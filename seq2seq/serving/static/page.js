// The page of `s2s serve`. Users' text goes in only through `value` and `textContent`, so it never becomes markup.
"use strict";

const WARNINGS = {
  untranslated: "A part was left untranslated, since its placeholders could not be kept.",
  in_parts: "It was translated in parts, so check the order of the words.",
  term_missing: "A term of the glossary is missing.",
  memory_mismatch: "The memory has this text, but with other placeholders.",
  long_source: "The text is longer than any that the model has learnt from, and was translated in pieces.",
  truncated: "The translation was cut off.",
  unknown_token: "The text has a character that the model has never seen.",
  unknown_word: "The text has a word that the model has never seen.",
  no_features: "The model expects features after a tab.",
  number_changed: "A number is missing or has changed.",
  span_lost: "A name, an address or the like is missing.",
  repetition: "The translation repeats itself.",
  odd_length: "The translation is unusually long or short.",
};
const ALTERNATIVES = 3;

const byId = (id) => document.getElementById(id);
const [source, translation, save] = ["source", "translation", "save"].map(byId);

let pairs = [];
let shown = null; // the text, the languages and the translation that are on the page
let pending = null; // aborts the request that is under way
let timer = null;
let canAlign = true;

function element(name, text, properties = {}) {
  return Object.assign(document.createElement(name), { textContent: text }, properties);
}

function say(message, isError = false) {
  byId("status").textContent = message;
  byId("status").classList.toggle("error", isError);
}

async function post(route, fields, signal) {
  const body = JSON.stringify({ ...fields, api_key: byId("key").value });
  const response = await fetch(route, { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

function explain(error) {
  if (error.message.includes("api_key")) return say("Enter a valid key above.", true);
  say(error.status ? error.message : "The server cannot be reached.", true);
}

async function translate() {
  pending?.abort();
  const request = { q: source.value, ...pairs[byId("pair").selectedIndex] };
  if (!request.q.trim()) return show(null);
  const { signal } = (pending = new AbortController());
  try {
    show(request, await post("translate", { ...request, alternatives: ALTERNATIVES, alignment: canAlign }, signal));
  } catch (error) {
    if (signal.aborted) return;
    if (canAlign && error.message.includes("no attention")) {
      canAlign = false;
      return translate();
    }
    show(null);
    explain(error);
  }
}

function show(request, answer) {
  shown = request && { request, text: answer.translatedText };
  translation.value = shown ? shown.text : "";
  save.disabled = true;
  say("");
  byId("judgement").hidden = !shown;
  byId("others").hidden = !answer?.alternatives.length;
  byId("words").hidden = !answer?.alignment?.length;
  if (!shown) return;
  showJudgement(answer);
  byId("alternatives").replaceChildren(...answer.alternatives.map(alternative));
  showWords(request.q, answer.translatedText, answer.alignment ?? []);
}

function showJudgement({ confidence, warnings }) {
  const words = confidence >= 0.8 ? "Probably good" : confidence >= 0.5 ? "Fair, so read it over" : "Doubtful, so check it";
  byId("meter").value = confidence;
  byId("confidence").textContent = `${words} (${Math.round(100 * confidence)}%).`;
  byId("warnings").replaceChildren(...warnings.map((code) => element("li", WARNINGS[code] ?? code)));
}

function alternative(text) {
  const item = element("li", "");
  const choose = () => {
    translation.value = text;
    translation.focus();
    edited();
  };
  item.append(element("button", text, { type: "button", dir: "auto", onclick: choose }));
  return item;
}

function showWords(sourceText, targetText, links) {
  const rows = [byId("source-words"), byId("target-words")];
  const buttons = [sourceText, targetText].map((text) =>
    text.split(/\s+/).filter(Boolean).map((word, index) => element("button", word, { type: "button", tabIndex: index ? -1 : 0 })),
  );
  const mark = (side, index) => {
    const own = links.filter((link) => link[side] === index);
    const linked = [0, 1].map((s) => (s === side ? [index] : own.map((link) => link[s])).map((i) => buttons[s][i]).filter(Boolean));
    for (const button of buttons.flat()) button.classList.toggle("linked", linked.flat().includes(button));
    const [from, to] = linked.map((some) => element("bdi", some.map((button) => button.textContent).join(" ") || "nothing"));
    byId("link").replaceChildren(from, " gave ", to);
  };
  buttons.forEach((row, side) => {
    row.forEach((button, index) => {
      button.onmouseenter = button.onfocus = () => mark(side, index);
      button.onkeydown = (event) => {
        const forward = getComputedStyle(rows[side]).direction === "rtl" ? -1 : 1;
        const next = row[index + { ArrowRight: forward, ArrowLeft: -forward }[event.key]];
        if (!next) return;
        event.preventDefault();
        [button.tabIndex, next.tabIndex] = [-1, 0];
        next.focus();
      };
    });
    rows[side].replaceChildren(...row.flatMap((button) => [button, " "]));
  });
  byId("link").textContent = "";
}

function edited() {
  save.disabled = !shown || !translation.value.trim() || translation.value === shown.text;
  say(save.disabled || save.hidden ? "" : "Ctrl+Enter saves it too.");
}

async function saveCorrection() {
  if (save.disabled || save.hidden) return;
  const { request } = shown;
  const text = translation.value;
  try {
    await post("suggest", { ...request, s: text });
    if (shown?.request !== request) return;
    translation.focus(); // The button is about to be disabled.
    show(request, { translatedText: text, confidence: 1, warnings: [], alternatives: [] });
    say("Saved. This text gets your translation from now on.");
  } catch (error) {
    explain(error);
  }
}

async function start() {
  const [languages, settings] = await Promise.all(["languages", "frontend/settings"].map(async (route) => (await fetch(route)).json()));
  const names = new Map(languages.map(({ code, name }) => [code, name]));
  pairs = languages.flatMap(({ code, targets }) => targets.map((target) => ({ source: code, target })));
  byId("pair").append(...pairs.map((pair) => element("option", `${names.get(pair.source)} → ${names.get(pair.target)}`)));
  byId("key-field").hidden = !settings.keyRequired;
  save.hidden = translation.readOnly = !settings.suggestions;

  const soon = () => {
    clearTimeout(timer);
    timer = setTimeout(translate, settings.frontendTimeout);
  };
  source.oninput = byId("key").oninput = soon;
  byId("pair").onchange = translate;
  translation.oninput = edited;
  save.onclick = saveCorrection;
  translation.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) saveCorrection();
  };
  translate(); // The browser may have kept the text from before a reload.
}

start().catch(explain);
