/** What an agent's model is told. */
import type { ChatMessage } from '../../intercept/context.js';
import { isObject, type Json, parseJson } from '../../record/json.js';
import { InvalidMessage, SessionError } from '../errors.js';
import type { Stage } from '../stage.js';
import type { Envelope } from '../turn.js';

const SHAPE = 'one JSON object, {"message": NAME, "payload": …}';

export function promptFor(
  { place, offer, seat }: Stage,
  brief: string,
  history: readonly Envelope[],
  hasTools: boolean,
): ChatMessage[] {
  const names = offer.map(({ name, jsonSchema }) => `${name}: ${JSON.stringify(jsonSchema)}`).join('\n');
  const answer = hasTools ? 'Call tools as you need. Then answer' : 'Answer';
  const task = `You are ${place.from}. ${answer} ${place.to} with ${SHAPE}, and nothing else.`;
  const instructions = `${brief}\n\n${task} The names, each with the JSON Schema of its payload:\n${names}`;
  const messages = history.map((envelope): ChatMessage => {
    const { from, message } = envelope;
    const payload = seat.jsonOf(envelope);
    if (payload === undefined)
      throw new SessionError("an Agent's history function may give only messages that it was given");
    return from === place.from
      ? { role: 'assistant', content: { message, payload } }
      : { role: 'user', content: { from, message, payload } };
  });
  return [{ role: 'system', content: instructions.trimStart() }, ...messages];
}

function faultOfText(text: string): string {
  if (text.trim() === '') return 'it is empty';
  if (parseJson(text) !== undefined) return 'it is JSON, but no object';
  const start = text.indexOf('{');
  if (start < 0) return 'it has no JSON object';
  const hasObject = isObject(parseJson(text.slice(start, text.lastIndexOf('}') + 1)));
  return hasObject ? 'there is text before or after the JSON' : 'it is not valid JSON';
}

/** Throws `InvalidMessage` unless the answer has the shape of a message. Whether it is on offer is the stage's to say. */
export function checkShape(content: Json): void {
  let fault: string | undefined;
  if (typeof content === 'string' || content === null) fault = faultOfText(content ?? '');
  else if (!isObject(content)) fault = 'it is JSON, but no object';
  else if (content.message === undefined) fault = 'it has no member "message"';
  if (fault) throw new InvalidMessage(`the answer must be ${SHAPE}, but ${fault}`);
}

export function repairOf(content: Json, error: InvalidMessage): ChatMessage[] {
  return [
    { role: 'assistant', content },
    { role: 'user', content: `That answer is invalid, so answer again.\n${error.details()}` },
  ];
}
