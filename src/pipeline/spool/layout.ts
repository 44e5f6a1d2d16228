/**
 * A spool's folder, named so that older ones sort first:
 *
 *   spool.json                 format version, exporter ids and Avro schema; written last, removed after the segments
 *   0.lock, 1.lock, …          empty; whoever has the lock delivers to that exporter
 *   0.cursor, 1.cursor, …      for each exporter, the number of the first item that it has not acknowledged
 *   0000000000000000.segment   frames, named by the number of their first item
 *
 * Format 1 has no schema in its manifest, and its cursor files are also its lock files.
 */
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { ENTRY, FIRST_ENTRY_SCHEMA } from '../../formats/avro.js';
import { parseJson } from '../../record/json.js';

const FORMAT = 'verdictlog-spool';
export const VERSION = 2;

const header = z.object({ format: z.literal(FORMAT), version: z.int() });
const manifestSchema = header.extend({ exporters: z.array(z.string()).min(1), schema: z.string().optional() });

export interface Manifest {
  version: number;
  /** In the order of their cursor files. */
  exporters: readonly string[];
  /** The Avro schema of the entries. Spans and notices are JSON. */
  schema?: string | undefined;
}

/** A file of frames, named by the number of its first item. */
export interface Segment {
  readonly first: number;
  bytes: number;
}

export const newSpoolName = (): string => `${Date.now()}-${process.pid}-${randomBytes(6).toString('hex')}`;
export const isSpoolName = (name: string): boolean => /^\d+-\d+-[0-9a-f]{12}$/.test(name);
export const manifestPath = (folder: string): string => join(folder, 'spool.json');
export const cursorPath = (folder: string, slot: number): string => join(folder, `${slot}.cursor`);
export const lockPath = (folder: string, slot: number, version: number): string =>
  version === 1 ? cursorPath(folder, slot) : join(folder, `${slot}.lock`);
export const segmentPath = (folder: string, first: number): string =>
  join(folder, `${String(first).padStart(16, '0')}.segment`);

/** It is not synced here, but before the first acknowledgement. */
export function writeManifest(folder: string, manifest: Manifest): void {
  const draft = `${manifestPath(folder)}.new`;
  writeFileSync(draft, `${JSON.stringify({ format: FORMAT, ...manifest })}\n`);
  renameSync(draft, manifestPath(folder));
}

export function readManifest(folder: string): Manifest {
  const content = parseJson(readFileSync(manifestPath(folder), 'utf8'));
  const version = header.safeParse(content).data?.version ?? VERSION;
  if (version > VERSION)
    throw new Error(`it has spool format version ${version}, and this release reads up to ${VERSION}`);
  const { data } = manifestSchema.safeParse(content);
  if (!data) throw new Error('its spool.json is damaged');
  const schema = version === 1 ? FIRST_ENTRY_SCHEMA : data.schema;
  if (schema !== undefined && !ENTRY.canRead(schema)) throw new Error('its entries need a later release');
  return { version, exporters: data.exporters, schema };
}

export function listSegments(folder: string): Segment[] {
  return readdirSync(folder)
    .filter((name) => /^\d{16}\.segment$/.test(name))
    .sort()
    .flatMap((name) => {
      // A process that delivers to another exporter may remove a segment at any moment.
      const stats = statSync(join(folder, name), { throwIfNoEntry: false });
      return stats ? [{ first: Number.parseInt(name, 10), bytes: stats.size }] : [];
    });
}
