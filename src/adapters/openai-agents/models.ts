import type { Model, ModelRequest, ModelResponse, ResponseStreamEvent } from '@openai/agents';
import { ModelCall } from './model-call.js';
import { scopes } from './scope.js';
import { guardEvents } from './stream.js';

/** Marks a request that has been judged, so that a model which passes it on to another is judged once. */
const JUDGED = Symbol('judged');
const guarded = new WeakSet<Model>();

/**
 * Guards a model in place, since the SDK takes it from an agent that must stay the caller's own. `name` is the one that
 * it was asked for by. Safe twice.
 */
export function guardModel(model: Model, name?: string): Model {
  if (guarded.has(model)) return model;
  const getResponse = model.getResponse.bind(model);
  const getStreamedResponse = model.getStreamedResponse.bind(model);
  const ownName: unknown = Reflect.get(model, '_model');
  const id = name ?? (typeof ownName === 'string' ? ownName : model.constructor.name);

  const callFor = (request: ModelRequest): ModelCall | undefined => {
    const scope = scopes.getStore();
    return scope && !(JUDGED in request) ? new ModelCall(scope, id, request) : undefined;
  };
  const permitted = async (call: ModelCall): Promise<ModelRequest> =>
    Object.assign({ [JUDGED]: true }, await call.permittedRequest());

  async function response(call: ModelCall): Promise<ModelResponse> {
    const given = await getResponse(await permitted(call));
    const output = await call.permittedOutput(given.output);
    // The provider's data repeats the original, and the response's id names the provider's copy of it.
    return output === given.output ? given : { usage: given.usage, requestId: given.requestId, output };
  }

  async function* events(call: ModelCall): AsyncGenerator<ResponseStreamEvent> {
    const source = getStreamedResponse(await permitted(call));
    yield* guardEvents(source, call.gate(), (output) => call.permittedOutput(output));
  }

  model.getResponse = (request) => {
    const call = callFor(request);
    return call ? response(call) : getResponse(request);
  };
  model.getStreamedResponse = (request) => {
    const call = callFor(request);
    return call ? events(call) : getStreamedResponse(request);
  };
  guarded.add(model);
  return model;
}
