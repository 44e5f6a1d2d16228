import type { StandardSchemaV1 } from '@standard-schema/spec';
import { checkName, type MessageType, message, ProtocolError } from '../../protocol/message.js';
import type { JsonObject } from '../../record/json.js';

/** What a tool knows of its call. */
export interface ToolTurn {
  readonly sessionId: string;
  /** The same on every attempt at this call, in every run of the session, and at no other call. */
  readonly idempotencyKey: string;
  /** Aborts when the run stops. */
  readonly signal: AbortSignal;
}

export interface AgentTool {
  readonly name: string;
  readonly description: string;
  /** Its schema checks the arguments. */
  readonly input: MessageType;
  execute(args: unknown, turn: ToolTurn): unknown;
}

interface ToolDefinition<Args> {
  name: string;
  /** Tells the model when to call it. */
  description?: string;
  /** Of an object. By default the tool takes no arguments. */
  input?: StandardSchemaV1<unknown, Args>;
  /** For a schema that cannot describe itself. */
  jsonSchema?: JsonObject;
  /** Its result must be JSON. The model gets the message of what it throws. */
  execute(args: Args, turn: ToolTurn): unknown;
}

/** Declares a tool for an `Agent`. Throws `ProtocolError`. */
export function tool<Args = Record<never, never>>(definition: ToolDefinition<Args>): AgentTool {
  const { name, description = '', input, jsonSchema, execute } = definition ?? {};
  checkName(name, 'tool');
  if (typeof execute !== 'function') throw new ProtocolError(`the tool ${name} needs execute()`);
  const type = message(name, input, { jsonSchema });
  if ((type.jsonSchema.type ?? 'object') !== 'object')
    throw new ProtocolError(`the input of the tool ${name} must be an object`);
  return Object.freeze({ name, description, input: type, execute: execute as AgentTool['execute'] });
}
