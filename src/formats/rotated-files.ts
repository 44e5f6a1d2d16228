/**
 * The names that the file exporter gives to a full file, and by which readers find the whole set:
 *
 *   entries-2027-01-04T15-13-44.123Z.jsonl.gz   rotated at that time, and compressed
 *   entries-2027-01-05T09-01-07.456Z.jsonl      rotated, and not compressed yet
 *   entries.jsonl                               the file that is being written
 */
import { readdir } from 'node:fs/promises';
import { dirname, join, parse } from 'node:path';

const STAMP = /^-(\d{4}-\d\d-\d\d)T(\d\d)-(\d\d)-(\d\d\.\d{3})Z$/;

export interface RotatedFile {
  /** Without `.gz`. */
  path: string;
  rotatedAt: number;
  /** Whether it is there under `path` itself, perhaps beside its compressed form. */
  isPlain: boolean;
}

export const isGzip = (start: Buffer): boolean => start[0] === 0x1f && start[1] === 0x8b;

export function rotatedPath(path: string, rotatedAt: number): string {
  const { dir, name, ext } = parse(path);
  return join(dir, `${name}-${new Date(rotatedAt).toISOString().replaceAll(':', '-')}${ext}`);
}

/** Oldest first. */
export async function listRotated(path: string): Promise<RotatedFile[]> {
  const { name, ext } = parse(path);
  const found = new Map<number, RotatedFile>();
  for (const file of await readdir(dirname(path))) {
    const stampEnd = file.lastIndexOf(`Z${ext}`) + 1;
    const [, date, ...time] = (file.startsWith(name) && STAMP.exec(file.slice(name.length, stampEnd))) || [];
    const rotatedAt = Date.parse(`${date}T${time.join(':')}Z`);
    const ending = file.slice(stampEnd);
    if (Number.isNaN(rotatedAt) || (ending !== ext && ending !== `${ext}.gz`)) continue;
    const isPlain = ending === ext || found.get(rotatedAt)?.isPlain === true;
    found.set(rotatedAt, { path: rotatedPath(path, rotatedAt), rotatedAt, isPlain });
  }
  return [...found.values()].sort((a, b) => a.rotatedAt - b.rotatedAt);
}
