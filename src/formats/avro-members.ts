/**
 * Reads a few members of an Avro record, and steps over the rest. It compiles one function from the schema, which takes
 * a third of the time of avsc's resolver (measured). A property test holds its results to that one's.
 */
import '../support/bundled-require.js';
import type avro from 'avsc';
import utils from 'avsc/lib/utils.js';

/** For each member that is wanted: `true` for all of it, or what is wanted of it in turn. */
export interface Members {
  [name: string]: true | Members;
}

export type MemberReader<Value> = (bytes: Buffer, offset: number) => { value: Value; offset: number };

const SKIP_NUMBER = 'while (b[p++] > 127);';
/** Sets `n` to a count or a length. One that is negative or beyond the bytes ends the reading. */
const READ_SIZE = `
  n = b[p++];
  if (n > 127) { tap.pos = p - 1; n = tap.readLong(); p = tap.pos; } else n = n & 1 ? -1 : n >> 1;
  if (!(n >= 0 && p + n <= b.length)) return undefined;`;

const branchesOf = (type: avro.Type): avro.Type[] => (type as avro.types.UnwrappedUnionType).types;
const fieldsOf = (type: avro.Type): avro.types.Field[] => (type as avro.types.RecordType).fields;

class Compiler {
  /** The types that avsc reads or skips for us, since they are rare or wanted whole. */
  readonly types: avro.Type[] = [];
  #variables = 0;

  skip(type: avro.Type): string {
    switch (type.typeName) {
      case 'null':
        return '';
      case 'boolean':
        return 'p++;';
      case 'enum':
      case 'int':
      case 'abstract:long':
        return SKIP_NUMBER;
      case 'string':
        return `${READ_SIZE} p += n;`;
      case 'record':
        return fieldsOf(type)
          .map((field) => this.skip(field.type))
          .join('\n');
      case 'union:unwrapped':
        return this.#union(type, (branch) => this.skip(branch));
      case 'array': {
        const left = this.#variable();
        const item = this.skip((type as avro.types.ArrayType).itemsType);
        return `for (;;) { ${READ_SIZE} if (n === 0) break; for (let ${left} = n; ${left} > 0; ${left}--) { ${item} } }`;
      }
      default:
        return `tap.pos = p; ${this.#nameOf(type)}._skip(tap); p = tap.pos;`;
    }
  }

  /** Code that sets the variable `target`. */
  read(type: avro.Type, wanted: true | Members, target: string): string {
    if (type.typeName === 'null') return `${target} = null;`;
    if (type.typeName === 'string') return `${READ_SIZE} ${target} = b.utf8Slice(p, p += n);`;
    if (type.typeName === 'union:unwrapped') return this.#union(type, (branch) => this.read(branch, wanted, target));
    if (type.typeName !== 'record') return `tap.pos = p; ${target} = ${this.#nameOf(type)}._read(tap); p = tap.pos;`;
    const members: string[] = [];
    const steps = fieldsOf(type).map(({ name, type: ofField }) => {
      const inner = wanted === true || wanted[name];
      if (!inner) return this.skip(ofField);
      const variable = this.#variable();
      members.push(`${JSON.stringify(name)}: ${variable}`);
      return `let ${variable}; ${this.read(ofField, inner, variable)}`;
    });
    return `${steps.join('\n')} ${target} = { ${members.join()} };`;
  }

  #union(type: avro.Type, compile: (branch: avro.Type) => string): string {
    const cases = branchesOf(type).map((branch, index) => `case ${2 * index}: { ${compile(branch)} break; }`);
    return `switch (b[p++]) { ${cases.join('\n')} default: return undefined; }`;
  }

  #nameOf(type: avro.Type): string {
    return `types[${this.types.push(type) - 1}]`;
  }

  #variable(): string {
    return `v${this.#variables++}`;
  }
}

/**
 * For bodies that `type` itself has written, which must be one of our own schemas. It knows the encoding as our writer
 * uses it, and hands any other body to `otherwise`.
 */
export function memberReader<Value>(
  type: avro.Type,
  wanted: Members,
  otherwise: MemberReader<Value>,
): MemberReader<Value> {
  const compiler = new Compiler();
  const code = compiler.read(type, wanted, 'value');
  const body = `let n, value; const tap = new Tap(b); ${code} return p <= b.length ? { value, offset: p } : undefined;`;
  const read = new Function('types', 'Tap', `return (b, p) => { ${body} }`)(compiler.types, utils.Tap);
  return (bytes, offset) => read(bytes, offset) ?? otherwise(bytes, offset);
}
