import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { MalformedRecord } from '../../processors/projection/record.js';
import type { Found } from '../archive/blocks.js';
import { storedEntry } from '../pipeline/admit/stored-entry.js';
import { type Criteria, filterFor } from '../query/filter.js';
import { PRINTERS } from '../query/printers.js';
import type { Source } from '../query/source.js';
import { isNotice } from '../record/notice.js';
import type { Entry } from '../record/types.js';
import { ConfigError } from '../support/config.js';
import { messageOf } from '../support/errors.js';
import { fractionRead, inputsWithRotated } from './input.js';
import { EXIT, print, say } from './output.js';
import { showProgress } from './progress.js';

const NAMED_SKIPS = 20;

/** Reads a file with those that were rotated out of it, and passes over notices. */
async function fileSource(path: string): Promise<Source> {
  const inputs = await inputsWithRotated([path]);
  return {
    fraction: () => fractionRead(inputs),
    async read(toEntry, take, refuse) {
      for (const input of inputs) {
        for await (const objects of input.objects()) {
          const entries: Entry[] = [];
          for (const parsed of objects) {
            try {
              if (parsed.problem !== undefined) refuse(`${input.name}:${parsed.line}: ${parsed.problem}`);
              else if (!isNotice(parsed.value)) entries.push(toEntry(parsed.value));
            } catch (error) {
              if (!(error instanceof MalformedRecord)) throw error;
              refuse(`${input.name}:${parsed.line}: ${error.message}`);
            }
          }
          if (entries.length > 0) await take(entries);
        }
      }
    },
  };
}

async function archiveSource(directory: string, criteria: Criteria): Promise<Source> {
  const [{ Archive }, { search }, { checkLeftovers }] = await Promise.all([
    import('../archive/archive.js'),
    import('../archive/blocks.js'),
    import('../archive/leftovers.js'),
  ]);
  const file = join(directory, 'entries.jsonl');
  if (!Archive.exists(directory) && existsSync(file))
    throw new ConfigError(`${directory} is no archive: did you mean ${file}?`);
  const archive = Archive.load(directory);
  checkLeftovers(archive);
  let place = 0;
  return {
    fraction: () => place / archive.size,
    async read(toEntry, take, refuse) {
      const readable = ({ entry, index }: Found): Entry[] => {
        try {
          return [toEntry(entry)];
        } catch (error) {
          refuse(`entry ${index}: ${messageOf(error)}`);
          return [];
        }
      };
      for (const segment of archive.kept) {
        try {
          for await (const found of search(archive, criteria, [segment])) await take(found.flatMap(readable));
        } catch (error) {
          refuse(`the rest of a segment, since ${messageOf(error)}`);
        }
        place = segment.first + segment.count;
      }
    },
  };
}

async function sourceFor(name: string, options: Criteria & { config?: string; registry?: string }): Promise<Source> {
  if (name.startsWith('kafka:')) return (await import('./kafka-source.js')).kafkaSource(name, options);
  return statSync(name, { throwIfNoEntry: false })?.isDirectory() ? archiveSource(name, options) : fileSource(name);
}

export async function query(
  name: string,
  options: Criteria & { format: keyof typeof PRINTERS; config?: string; registry?: string },
): Promise<number> {
  const matches = filterFor(options);
  const printer = PRINTERS[options.format];
  const source = await sourceFor(name, options);
  let { header } = printer;
  let [read, found, unreadable] = [0, 0, 0];
  const take = async (entries: Entry[]): Promise<void> => {
    const lines = entries.filter(matches).map(printer.line);
    [read, found] = [read + entries.length, found + lines.length];
    const text = header + lines.join('');
    header = '';
    await print(text);
  };
  const hideProgress = showProgress(() => ({ fraction: source.fraction(), text: `${read} read, ${found} found` }));
  try {
    // A source is not trusted to be clean, so what is printed passes projection as an export does.
    await source.read(storedEntry, take, (message) => {
      if (++unreadable <= NAMED_SKIPS) say(`skipped ${message}`);
    });
  } finally {
    hideProgress();
  }
  await print(header);
  if (unreadable > NAMED_SKIPS) say(`skipped ${unreadable - NAMED_SKIPS} more`);
  if (found === 0 && options.format === 'table') say('no entry matches');
  if (found === 0 && options.identity !== undefined && options.identityKey === undefined)
    say('if a pipeline has keyed this identity, give its key with --identity-key');
  return unreadable > 0 ? EXIT.failed : EXIT.done;
}
