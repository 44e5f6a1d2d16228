import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Exporter, Factory, Processor, Receiver } from '../pipeline/contracts.js';
import { isObject } from '../record/json.js';
import { ConfigError } from '../support/config.js';
import { messageOf } from '../support/errors.js';
import type { ConfigFile } from './config-file.js';

type Loaders<Component> = Record<string, () => Promise<Factory<Component>>>;

/** The built-in component types. Each loads only if a config names it. */
export interface Catalogue {
  receivers: Loaders<Receiver>;
  processors: Loaders<Processor>;
  exporters: Loaders<Exporter>;
}

/** A component of the config, checked and not yet made. */
export interface Declared<Component> {
  id: string;
  type: string;
  config: unknown;
  /** What it reads or writes, such as a file. */
  places: string[];
  /** For a receiver: whether it reads what is written to a place. */
  reads(place: string): boolean;
  listensOn: string[];
  writesAlone: string[];
  create(): Component;
}

/** A path or a package name, as the working directory sees it; or a package that is installed beside this one. */
async function loadModule<Component>(name: unknown, where: string): Promise<Factory<Component>> {
  let loaded: { factory?: Factory<Component>; default?: Factory<Component> };
  try {
    const require = createRequire(join(process.cwd(), '/'));
    const inWorkingDirectory = Promise.resolve().then(() => pathToFileURL(require.resolve(String(name))).href);
    loaded = await import(await inWorkingDirectory.catch(() => String(name)));
  } catch (error) {
    throw new ConfigError(`${where}.module: cannot load ${name}: ${messageOf(error)}`);
  }
  const factory = loaded.factory ?? loaded.default;
  if (typeof factory?.create === 'function' && typeof factory.schema?.safeParse === 'function') return factory;
  throw new ConfigError(`${where}.module: ${name} must export a \`factory\` with a zod \`schema\` and \`create\``);
}

/** Without an id, an exporter would leave a spool that no later start delivers. */
const FITS: Record<keyof Catalogue, [test: (made: Partial<Exporter & Receiver>) => boolean, wanted: string]> = {
  receivers: [(made) => typeof made.start === 'function' && typeof made.stop === 'function', '{ start, stop }'],
  processors: [(made) => typeof made === 'function', 'a function'],
  exporters: [(made) => typeof made.id === 'string' && typeof made.export === 'function', '{ id, export }'],
};

function checked<Component>(made: Component, kind: keyof Catalogue, where: string): Component {
  const [fits, wanted] = FITS[kind];
  if (made && fits(made)) return made;
  throw new ConfigError(`${where}.module: its \`create\` must return ${wanted}`);
}

export async function declare<Component>(
  file: ConfigFile,
  kind: keyof Catalogue,
  parts: Record<string, unknown>,
  builtIn: Loaders<Component>,
): Promise<Declared<Component>[]> {
  const declared: Declared<Component>[] = [];
  for (const [id, given] of Object.entries(parts)) {
    const [where, [type = ''], part] = [`${kind}.${id}`, id.split('/'), given ?? {}];
    let factory: Factory<Component>;
    if (Object.hasOwn(builtIn, type)) factory = await (builtIn[type] as Loaders<Component>[string])();
    else if (isObject(part) && 'module' in part) {
      factory = await loadModule(part.module, where);
      delete part.module;
    } else {
      throw new ConfigError(
        `${where}: unknown type "${type}"; the types are ${Object.keys(builtIn).join(', ')}, or give its \`module\``,
      );
    }
    const config = file.parse(factory.schema, part, where);
    const places = factory.places?.(config) ?? [];
    declared.push({
      id,
      type,
      config,
      places,
      reads: (place) => places.includes(place) || factory.reads?.(config, place) === true,
      listensOn: factory.listensOn?.(config) ?? [],
      writesAlone: factory.writesAlone?.(config) ?? [],
      create: () => checked(factory.create(config, id), kind, where),
    });
  }
  return declared;
}
