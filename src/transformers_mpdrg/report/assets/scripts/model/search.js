// Search that ignores case, accents and curly quotes, and takes words in any order.

import { allMessages, chat, generatedRepliesTo } from "./chat.js";

const NOT_ASCII = /[^\0-\x7f]/;
// Latin, Greek and Cyrillic accents, and Hebrew and Arabic vowel points. The marks of other scripts change the word.
const ACCENTS = /[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f]/g;
// What Unicode's decomposition leaves as it is.
const PLAIN_FORMS = {
  "‘": "'", "’": "'", "‚": "'", "ʼ": "'", "“": '"', "”": '"', "„": '"',
  ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ",
};
const HAS_PLAIN_FORM = new RegExp(`[${Object.keys(PLAIN_FORMS).join("")}]`, "g");
const PHRASE_OR_WORD = /"([^"]+)"?|\S+/g;

let searchableTexts = null;

/** The form in which texts are compared. */
export function fold(text) {
  if (!NOT_ASCII.test(text)) return text.toLowerCase();
  const unaccented = text.normalize("NFKD").toLowerCase().replace(ACCENTS, "");
  return unaccented.replace(HAS_PLAIN_FORM, (character) => PLAIN_FORMS[character]);
}

/** The folded words of a query. Words in quotes stay together. */
export const searchTerms = (query) => [...fold(query).matchAll(PHRASE_OR_WORD)].map((match) => match[1] ?? match[0]);

/** Whether every term is in a message, or in the generated replies to it. */
export function hasAllTerms(message, terms) {
  searchableTexts ??= allMessages.map(searchableText);
  return terms.every((term) => searchableTexts[message].includes(term));
}

/** Where the terms are in a text, as `[start, end]` pairs in order. Pairs may overlap. */
export function findTerms(text, terms) {
  if (terms.length === 0) return [];
  // Folding can change a text's length, so note where each folded character came from.
  let folded = "";
  const origins = [];
  let position = 0;
  for (const character of text) {
    folded += fold(character);
    while (origins.length < folded.length) origins.push(position);
    position += character.length;
  }
  origins.push(text.length);

  const ranges = [];
  for (const term of terms) {
    for (let start = folded.indexOf(term); start >= 0; start = folded.indexOf(term, start + term.length)) {
      let end = start + term.length;
      while (origins[end] === origins[end - 1]) end++; // A match can stop halfway through "ß".
      ranges.push([origins[start], origins[end]]);
    }
  }
  return ranges.sort((one, other) => one[0] - other[0]);
}

function searchableText(message) {
  const replies = generatedRepliesTo(message).flatMap((reply) => [reply, ...reply.sources]);
  return fold([chat.text[message], ...replies.flatMap((reply) => [reply.text, reply.question])].join("\n"));
}
