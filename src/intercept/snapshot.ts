import { cloneJson, isObject, type Json, type JsonObject, setMember } from '../record/json.js';
import type { AgentContext } from './context.js';
import { InvalidValue } from './host-error.js';
import { JsonReader, sameJson } from './plain-json.js';
import { checkShape, type Point, pointNamed } from './points.js';

/**
 * An emission's own context: checked, unreachable for the caller, and never changed. Where the target and its
 * second place are equal, as the specification asks, they are one value, which is copied and encoded once.
 */
export class Snapshot {
  private constructor(
    readonly json: JsonObject,
    readonly point: Point,
  ) {}

  /** Throws `InvalidValue`, or what a getter throws. */
  static of(context: unknown, { checksTargetStrings = true, reader = new JsonReader() } = {}): Snapshot {
    if (!isObject(context)) throw new InvalidValue('the context must be an object');
    const { interception_point: pointName, target: givenTarget } = context;
    const point = pointNamed(pointName);
    if (givenTarget === undefined) throw new InvalidValue('target must be present');
    reader.checksStrings = checksTargetStrings;
    const target = reader.readTarget(givenTarget);
    reader.checksStrings = true;

    const readMembers = (object: Record<string, unknown>, depth: number): JsonObject => {
      const copy: JsonObject = {};
      for (const key of reader.keys(object)) {
        let value = depth === 0 && key === 'target' ? target : object[key];
        if (value === undefined) continue;
        if (depth === 0 && key === 'interception_point') value = pointName;
        else if (key !== point.home[depth]) value = value === target ? target : reader.read(value, depth + 1);
        else if (depth + 1 < point.home.length && isObject(value)) value = readMembers(value, depth + 1);
        else value = value === givenTarget || sameJson(target, value) ? target : reader.read(value, depth + 1);
        setMember(copy, key, value as Json);
      }
      return copy;
    };
    const json = readMembers(context, 0);
    checkShape(json, point.shape, true);
    return new Snapshot(json, point);
  }

  get target(): Json {
    return this.json.target as Json;
  }

  /** The value in the target's second place. */
  get targetAtHome(): Json {
    const [outer, inner] = this.point.home;
    return (inner === undefined ? this.json[outer] : (this.json[outer] as JsonObject)[inner]) as Json;
  }

  /** For reading only. */
  get context(): AgentContext {
    return this.json as AgentContext;
  }

  /** The context with another target, written back to its second place. */
  withTarget(target: Json): Snapshot {
    const [outer, inner] = this.point.home;
    const home = inner === undefined ? target : { ...(this.json[outer] as JsonObject), [inner]: target };
    return new Snapshot({ ...this.json, [outer]: home, target }, this.point);
  }

  /** A context that its receiver may change freely. */
  copy(): AgentContext {
    return cloneJson(this.context, this.target, cloneJson(this.target));
  }
}
