// The chat as `page_data.py` wrote it. Throughout the scripts, a `message` is a position in its columns.

export const chat = JSON.parse(document.getElementById("data").textContent);

/** No message, speaker or conversation. */
export const NONE = -1;

export const allMessages = chat.text.map((_, message) => message);

const generatedReplies = new Map();
for (const reply of chat.replies) addTo(generatedReplies, reply.message, reply);

/** The messages of people who opted out. They have no text. */
export const withheld = new Set(chat.withheld);

export const textOf = (message) => (withheld.has(message) ? "[left out]" : chat.text[message]);
export const nameOf = (message) => chat.speakers[chat.speaker[message]];
export const isSystem = (message) => chat.system[message] === 1;
export const generatedRepliesTo = (message) => generatedReplies.get(message) ?? [];
export const inSameConversation = (one, other) => chat.conversation[one] === chat.conversation[other];

/** The name of a message's conversation, or "" if the chat has only one. */
export function conversationLabel(message) {
  return chat.conversations.length > 1 ? chat.conversations[chat.conversation[message]] : "";
}

/** Append a value to one of the lists in a map. */
export function addTo(lists, key, value) {
  if (lists.has(key)) lists.get(key).push(value);
  else lists.set(key, [value]);
}
